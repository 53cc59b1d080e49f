package auth_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
)

type claims = map[string]any

func newKey(t testing.TB) (private *ecdsa.PrivateKey, public []byte) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	der, _ := x509.MarshalPKIXPublicKey(&private.PublicKey)
	return private, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
}

func sign(t testing.TB, key any, c claims) string {
	algorithm := jose.ES256
	if _, ok := key.([]byte); ok {
		algorithm = jose.HS256
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil)
	if err != nil {
		t.Fatal(err)
	}
	token, err := jwt.Signed(signer).Claims(c).Serialize()
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func (r *rig) bearer(token string) *auth.Principal {
	r.t.Helper()
	p, err := r.Token(r.t.Context(), token, loopback)
	r.succeed(err)
	return p
}

func TestOwnTokensEndWithTheirUserOrWhenRevoked(t *testing.T) {
	r := newRig(t)
	byPassword := r.user("alice", prod)
	for what, end := range map[string]func(){
		"revoked": func() { r.succeed(r.RevokeTokens(t.Context(), r.admin, "alice")); r.succeed(r.Valid(byPassword)) },
		"deleted": func() { r.succeed(r.DeleteUser(t.Context(), r.admin, "alice")); byPassword = r.user("alice", prod) },
	} {
		token, err := r.CreateToken(t.Context(), r.admin, "alice", time.Hour)
		r.succeed(err)
		p := r.bearer(token)
		if left := time.Until(p.Expires); p.Home != prod || left < 50*time.Minute || left > time.Hour+time.Second {
			t.Errorf("the principal is %+v", p)
		}
		end()
		r.refused(what+": a session", r.Valid(p), auth.ErrUnauthenticated)
		_, err = r.Token(t.Context(), token, loopback)
		r.refused(what+": a login", err, auth.ErrUnauthenticated)
	}
}

func TestBadTokensAreRefused(t *testing.T) {
	r := newRig(t)
	key, public := newKey(t)
	stranger, _ := newKey(t)
	r.succeed(r.PutIssuer(t.Context(), auth.Issuer{Name: "corp", Key: public, Issuer: "corp", Audience: "sluice"}))
	with := func(name string, value any) claims {
		c := claims{"sub": "alice", "iss": "corp", "aud": "sluice"}
		c[name] = value
		return c
	}
	good := sign(t, key, with("aud", []string{"other", "sluice"}))
	p := r.bearer(good)
	if p.Name != "alice" || p.Home != catalog.Default() {
		t.Errorf("the principal is %+v", p)
	}
	own, err := r.CreateToken(t.Context(), r.admin, auth.AdminName, 0)
	r.succeed(err)
	var ownClaims claims
	payload, _ := base64.RawURLEncoding.DecodeString(strings.Split(own, ".")[1])
	r.succeed(json.Unmarshal(payload, &ownClaims))

	for what, token := range map[string]string{
		"another key":                sign(t, stranger, with("", "")),
		"the public key as a secret": sign(t, public, with("", "")),
		"no signature":               base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(good, ".")[1] + ".",
		"another issuer":             sign(t, key, with("iss", "other")),
		"the cluster as its issuer":  sign(t, key, ownClaims),
		"another audience":           sign(t, key, with("aud", "other")),
		"no subject":                 sign(t, key, with("sub", "")),
		"anyone as its subject":      sign(t, key, with("sub", "*")),
		"an expiry that has passed":  sign(t, key, with("exp", time.Now().Unix()-1)),
		"an expiry at the zero time": sign(t, key, with("exp", time.Time{}.Unix())),
		"a start that is to come":    sign(t, key, with("nbf", time.Now().Unix()+3600)),
		"too many bytes":             sign(t, key, with("more", strings.Repeat("x", auth.MaxTokenBytes))),
	} {
		_, err := r.Token(t.Context(), token, loopback)
		r.refused("a token with "+what, err, auth.ErrUnauthenticated)
		if strings.Contains(fmt.Sprint(err)+r.log.String(), strings.Split(token, ".")[1]) {
			t.Errorf("a token with %s is quoted", what)
		}
	}

	r.succeed(r.PutIssuer(t.Context(), auth.Issuer{Name: "corp", Key: public, Issuer: "corp", Audience: "sluice"}))
	r.succeed(r.Valid(p))
	r.succeed(r.DeleteIssuer(t.Context(), "corp"))
	r.refused("a session of a deleted issuer", r.Valid(p), auth.ErrUnauthenticated)
}

func TestTenantsIssuerIsGoodInItsTenantOnly(t *testing.T) {
	r := newRig(t)
	secret := []byte(rand.Text() + rand.Text())
	r.succeed(r.PutIssuer(t.Context(), auth.Issuer{Name: "acme", Secret: secret, Claim: "role", Home: dev, Confined: true}))
	r.user("chief", rival)
	for _, name := range []string{auth.AdminName, "chief"} {
		p := r.bearer(sign(t, secret, claims{"role": name}))
		r.expect(p, auth.Describe, auth.Cluster(), false)
		r.expect(p, auth.Read, topic(rival, "t"), false)
		if p.Home != dev {
			t.Errorf("%s is at home in %s", name, p.Home)
		}
	}
	r.expect(r.bearer(sign(t, secret, claims{"role": "boss"})), auth.Alter, auth.Tenant("acme"), true)
	if shown := r.Issuers(); len(shown) != 1 || shown[0].Secret == nil || len(shown[0].Secret) > 0 {
		t.Errorf("the issuers are shown as %+v", shown)
	}
}

func TestBadIssuersAreRefused(t *testing.T) {
	r := newRig(t)
	key, public := newKey(t)
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	privateSet, _ := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key}}})
	r.succeed(r.PutIssuer(t.Context(), auth.Issuer{Name: "first", Key: public}))
	for what, i := range map[string]auth.Issuer{
		"no key":              {},
		"two":                 {Key: public, Secret: make([]byte, 32)},
		"a short secret":      {Secret: []byte("short")},
		"a private key":       {Key: private},
		"a private key set":   {Key: privateSet},
		"another's key":       {Key: public, Audience: "a"},
		"a URL for anyone":    {URL: "https://127.0.0.1/keys", Issuer: "i"},
		"a URL that is plain": {URL: "http://keys.invalid", Issuer: "i", Audience: "a"},
	} {
		i.Name = "second"
		r.refused("an issuer with "+what, r.PutIssuer(t.Context(), i), auth.ErrInvalid)
	}
}

func TestProvidersKeysAreFetchedAndFollowed(t *testing.T) {
	r := newRig(t)
	var (
		published atomic.Pointer[ecdsa.PrivateKey]
		fetches   atomic.Int32
	)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch key := published.Load(); {
		case req.URL.Path != "/keys":
			fmt.Fprintf(w, `{"jwks_uri":"http://%s/keys"}`, req.Host)
		case key == nil:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			fetches.Add(1)
			_ = json.NewEncoder(w).Encode(map[string][]any{"keys": {claims{"kty": "unheard of"}, jose.JSONWebKey{Key: &key.PublicKey}}})
		}
	}))
	defer provider.Close()
	first, _ := newKey(t)
	second, _ := newKey(t)
	published.Store(first)
	r.succeed(r.PutIssuer(t.Context(), auth.Issuer{Name: "oidc", URL: provider.URL + "/.well-known/openid-configuration", Issuer: "i", Audience: "a"}))
	login := func(key *ecdsa.PrivateKey) error {
		_, err := r.Token(t.Context(), sign(t, key, claims{"sub": "alice", "iss": "i", "aud": "a"}), loopback)
		return err
	}
	r.succeed(login(first))
	for range 20 {
		r.refused("an unknown key", login(second), auth.ErrUnauthenticated)
	}
	if n := fetches.Load(); n > 3 {
		t.Errorf("bad tokens caused %d fetches", n)
	}

	published.Store(nil)
	auth.AgeKeys(r.Authority, "i", time.Hour)
	r.succeed(login(first))
	r.refused("an unknown key while the provider is down", login(second), auth.ErrUnavailable)

	published.Store(second)
	auth.AgeKeys(r.Authority, "i", time.Minute)
	r.succeed(login(second))
	r.refused("a key that was withdrawn", login(first), auth.ErrUnauthenticated)
}

func FuzzIssuerAndToken(f *testing.F) {
	a := gatewaytest.New(f).Start(f, gatewaytest.Enforce).Auth()
	key, public := newKey(f)
	set, _ := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: &key.PublicKey}}})
	stranger, _ := newKey(f)
	f.Add(public, sign(f, stranger, claims{"sub": "admin"}))
	f.Add(set, "e30.e30.")
	f.Fuzz(func(t *testing.T, keys []byte, token string) {
		_ = a.PutIssuer(t.Context(), auth.Issuer{Name: "fuzzed", Key: keys})
		if p, err := a.Token(t.Context(), token, loopback); err == nil {
			t.Fatalf("logged in as %+v", p)
		}
	})
}
