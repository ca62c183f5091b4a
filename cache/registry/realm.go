package registry

import (
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
)

// realmAlias stands for a token server on a private address, which the library would refuse.
const realmAlias = "token-server.invalid"

// privateRealm lets the user's own registry have its token server on a private network, as a Harbor or a GitLab in a
// company has. A link-local address, where clouds keep their credentials, stays refused.
type privateRealm struct {
	inner http.RoundTripper
	host  atomic.Pointer[string]
}

func (p *privateRealm) RoundTrip(req *http.Request) (*http.Response, error) {
	if host := p.host.Load(); host != nil && req.URL.Host == realmAlias {
		req = req.Clone(req.Context())
		req.URL.Host, req.Host = *host, *host
	}
	resp, err := p.inner.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusUnauthorized {
		return resp, err
	}
	challenges := resp.Header.Values("Www-Authenticate")
	for i, challenge := range challenges {
		found := regexp.MustCompile(`realm="https?://([^/"@]+)`).FindStringSubmatch(challenge)
		if found == nil || found[1] == req.URL.Host {
			continue
		}
		// Of IPv6's private range, clouds use a part for their metadata too.
		if ip := net.ParseIP((&url.URL{Host: found[1]}).Hostname()); ip.To4() != nil && ip.IsPrivate() || ip.IsLoopback() && isLoopback(req.URL.Host) {
			p.host.Store(&found[1])
			challenges[i] = strings.Replace(challenge, found[1], realmAlias, 1)
		}
	}
	return resp, nil
}
