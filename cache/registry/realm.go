package registry

import (
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
)

// realmAlias stands in for a token server on a private address.
const realmAlias = "token-server.invalid"

// realmPattern captures the host and port of the token server in a WWW-Authenticate header.
var realmPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`realm="https?://([^/"@]+)`)
})

// privateRealm is a transport that lets a registry have its token server on a private network, as a company's
// Harbor or GitLab has. go-containerregistry refuses such a server, so the transport shows it realmAlias instead.
// Only the registries that the user has configured get it.
type privateRealm struct {
	inner       http.RoundTripper
	tokenServer atomic.Pointer[string] // what realmAlias stands for
}

// RoundTrip implements http.RoundTripper.
func (p *privateRealm) RoundTrip(req *http.Request) (*http.Response, error) {
	if server := p.tokenServer.Load(); server != nil && req.URL.Host == realmAlias {
		req = req.Clone(req.Context())
		req.URL.Host = *server
		req.Host = *server
	}
	resp, err := p.inner.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusUnauthorized {
		p.aliasTokenServer(resp.Header, req.URL.Host)
	}
	return resp, nil
}

// aliasTokenServer puts realmAlias in place of a private token server in a response's challenges.
func (p *privateRealm) aliasTokenServer(header http.Header, registry string) {
	challenges := header.Values("Www-Authenticate") // Not a copy: changing it changes the header.
	for i, challenge := range challenges {
		match := realmPattern().FindStringSubmatch(challenge)
		if match == nil {
			continue
		}
		server := match[1]
		if server != registry && isAllowedPrivateServer(server, registry) {
			p.tokenServer.Store(&server)
			challenges[i] = strings.Replace(challenge, server, realmAlias, 1)
		}
	}
}

// isAllowedPrivateServer reports whether a token server has a private IPv4 address, or is on loopback as its
// registry is. Link-local and private IPv6 addresses stay refused, because clouds serve credentials there.
func isAllowedPrivateServer(server, registry string) bool {
	ip := net.ParseIP(withoutPort(server))
	if ip.IsLoopback() {
		return isLoopback(registry)
	}
	return ip.To4() != nil && ip.IsPrivate()
}
