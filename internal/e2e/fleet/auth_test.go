//go:build testbed

package fleet

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

func login(t *testing.T, m *testbed.Machine, host, user, password string) {
	t.Helper()
	auth := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	testbed.Write(t, m.Home, testbed.Files{".docker/config.json": fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, host, auth)})
}

// helper makes a shell script the machine's credential helper.
func helper(t *testing.T, m *testbed.Machine, script string) {
	t.Helper()
	testbed.Write(t, m.Home, testbed.Files{".docker/config.json": `{"credsStore":"test"}`, "bin/docker-credential-test": "#!/bin/sh\n" + script})
	m.Setenv("PATH", m.Home+"/bin:"+filepath.Dir(testbed.Binary())+":"+os.Getenv("PATH"))
}

// certificate writes the self-signed one for loopback that httptest has, as cert.pem and key.pem.
func certificate(t *testing.T) (tls.Certificate, string) {
	t.Helper()
	server, dir := httptest.NewTLSServer(nil), t.TempDir()
	server.Close()
	pair := server.TLS.Certificates[0]
	testbed.Write(t, dir, testbed.Files{
		"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
		"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testbed.Must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))})),
	})
	return pair, dir
}

func direct(t *testing.T, registry *testbed.Registry) *testbed.Machine {
	t.Helper()
	m := laptop(t, "a")
	m.Setenv("IMGKEY_REGISTRY", registry.Host+"/acme")
	m.Setenv("IMGKEY_LEASE_TIMEOUT", "1s")
	return m
}

func TestTLS(t *testing.T) {
	t.Parallel()
	_, dir := certificate(t)
	registry := testbed.StartRegistry(t, "REGISTRY_HTTP_TLS_CERTIFICATE="+dir+"/cert.pem", "REGISTRY_HTTP_TLS_KEY="+dir+"/key.pem")
	m := direct(t, registry)
	equal(t, "builds", builds(m.Imgkey("resolve").Exits(4, "SSL_CERT_FILE")), 0)
	m.Imgkey("resolve", "--json", "--insecure-registry").Is("built")
	m.Setenv("SSL_CERT_FILE", dir+"/cert.pem")
	m.Imgkey("resolve", "--json").Is("hit")
	exports(t, m, "a")
}

func TestPasswordsAndHelpers(t *testing.T) {
	t.Parallel()
	admin := testbed.NewMachine(t)
	admin.Write(testbed.Files{"htpasswd": admin.Output("htpasswd", "-Bbn", "-C4", "ci", "right") + "\n"})
	registry := testbed.StartRegistry(t, "REGISTRY_AUTH=htpasswd", "REGISTRY_AUTH_HTPASSWD_REALM=test", "REGISTRY_AUTH_HTPASSWD_PATH="+admin.Dir+"/htpasswd")
	m := direct(t, registry)
	equal(t, "builds", builds(m.Imgkey("resolve").Exits(4, "docker login "+registry.Host)), 0)
	login(t, m, registry.Host, "ci", "mistyped")
	lacks(t, m.Imgkey("resolve", "--verbose").Exits(4, "docker login").Stderr, "mistyped")
	login(t, m, registry.Host, "ci", "right")
	m.Imgkey("resolve", "--json").Is("built")

	helper(t, m, `echo '{"Username":"ci","Secret":"right"}'`)
	exports(t, m, "a")
	helper(t, m, "echo the keyring is locked; exit 1")
	m.Imgkey("resolve").Exits(4, "the keyring is locked")
	helper(t, m, `while kill -0 $PPID; do sleep 0.1; done 2>/dev/null`)
	run(t, m, "resolve", "--timeout", "500ms").Exits(4, "gave no answer")
}

func TestAHelpersPasswordExpiresDuringTheBuild(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	m := f.runner("a")
	var password atomic.Value
	issue := func(text string) {
		password.Store(text)
		_ = os.WriteFile(m.Home+"/password", []byte(text), 0o600) // Without it the run fails.
	}
	issue("first")
	helper(t, m, `printf '{"Username":"ci","Secret":"%s"}' "$(cat ~/password)"`)
	f.Inject(before(on(keyTagging, once(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		issue("second")
		next.ServeHTTP(w, r)
	})), wantsPassword(func() string { return password.Load().(string) })))
	f.holds(m.Imgkey("resolve", "--json").Is("built"), "a")
}

// tokenServer signs tokens that the real registry checks. Anyone may pull, and the user "writer" may do all.
func tokenServer(pair tls.Certificate) http.HandlerFunc {
	encode := func(value any) string { return base64.RawURLEncoding.EncodeToString(testbed.Must(json.Marshal(value))) }
	return func(w http.ResponseWriter, r *http.Request) {
		access := []map[string]any{}
		for _, scope := range r.URL.Query()["scope"] {
			parts, actions := strings.Split(scope, ":"), []string{"pull"}
			if user, _, _ := r.BasicAuth(); user == "writer" {
				actions = strings.Split(parts[2], ",")
			}
			access = append(access, map[string]any{"type": parts[0], "name": parts[1], "actions": actions})
		}
		signed := encode(map[string]any{"typ": "JWT", "alg": "RS256", "x5c": pair.Certificate}) + "." +
			encode(map[string]any{"iss": "test", "aud": "test", "exp": time.Now().Add(time.Hour).Unix(), "access": access})
		sum := sha256.Sum256([]byte(signed))
		signature := testbed.Must(pair.PrivateKey.(crypto.Signer).Sign(rand.Reader, sum[:], crypto.SHA256))
		fmt.Fprintf(w, `{"token":"%s.%s"}`, signed, base64.RawURLEncoding.EncodeToString(signature))
	}
}

func TestTokens(t *testing.T) {
	t.Parallel()
	pair, dir := certificate(t)
	// The tokens come from the registry's own address, since the client trusts no other one on loopback.
	front := testbed.StartProxy(t, &testbed.Registry{Host: testbed.FreeAddress()})
	registry := testbed.StartRegistry(t, "REGISTRY_AUTH=token", "REGISTRY_AUTH_TOKEN_REALM=http://"+front.Host+"/token",
		"REGISTRY_AUTH_TOKEN_SERVICE=test", "REGISTRY_AUTH_TOKEN_ISSUER=test", "REGISTRY_AUTH_TOKEN_ROOTCERTBUNDLE="+dir+"/cert.pem")
	routes := http.NewServeMux()
	routes.Handle("/token", tokenServer(pair))
	routes.Handle("/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Host}))
	front.Inject(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { routes.ServeHTTP(w, r) })

	reader, writer := direct(t, &testbed.Registry{Host: front.Host}), direct(t, &testbed.Registry{Host: front.Host})
	equal(t, "builds", builds(reader.Imgkey("resolve").Exits(4, "right to push")), 0)
	login(t, writer, front.Host, "writer", "any")
	lacks(t, writer.Imgkey("resolve").OK().Stderr, "warning")
	front.Requests()
	reader.Imgkey("resolve", "--json").Is("hit")
	equal(t, "tokens asked for", len(matching(front.Requests(), "/token")), 1)
	exports(t, reader, "a")

	front.Inject(before(on(`/token`, refuse(http.StatusNotFound, "NOT_FOUND")), func(w http.ResponseWriter, r *http.Request, _ http.Handler) { routes.ServeHTTP(w, r) }))
	equal(t, "builds when the token server is gone", builds(writer.Imgkey("resolve").Exits(4)), 0)
}
