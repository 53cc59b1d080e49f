package auth

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const (
	maxKeys          = 100
	maxDocumentBytes = 1 << 20
	fetchTimeout     = 5 * time.Second
	// A key set is fetched again once it is keysLife old or, for a token that none
	// of its keys signed, fetchPause old. While that fails, the old keys stay.
	keysLife   = 5 * time.Minute
	fetchPause = 5 * time.Second
)

// tokenVerifier is an issuer with its keys.
type tokenVerifier struct {
	issuer

	mu       sync.Mutex
	keys     []jose.JSONWebKey // replaced, never modified
	fetched  time.Time         // when the last try ended
	failed   bool
	fetching chan struct{} // closed when the try that is under way ends
}

func newTokenVerifier(i issuer) *tokenVerifier {
	v := &tokenVerifier{issuer: i}
	switch {
	case len(i.Secret) > 0:
		v.keys = []jose.JSONWebKey{{Key: i.Secret}}
	case len(i.Key) > 0:
		v.keys, _ = parseKeys(i.Key) // they were checked before they were stored
	}
	return v
}

// check decodes a token's claims if one of the keys signed it.
func (v *tokenVerifier) check(ctx context.Context, token *jwt.JSONWebToken, claims any) error {
	for _, age := range []time.Duration{keysLife, fetchPause} {
		keys, failed := v.keysYoungerThan(ctx, age)
		for _, key := range keys {
			if named := token.Headers[0].KeyID; named != "" && key.KeyID != "" && named != key.KeyID {
				continue
			}
			if token.Claims(key.Key, claims) == nil {
				return nil
			}
		}
		switch {
		case v.URL == "":
			return errBadSignature
		case failed && age == fetchPause:
			return fmt.Errorf("%w: the keys of the token's issuer cannot be fetched", ErrUnavailable)
		}
	}
	return errBadSignature
}

// keysYoungerThan fetches them if it must. One caller does that, and the others wait only if they have to.
func (v *tokenVerifier) keysYoungerThan(ctx context.Context, age time.Duration) (keys []jose.JSONWebKey, failed bool) {
	v.mu.Lock()
	stale, fetching := v.URL != "" && time.Since(v.fetched) >= age, v.fetching
	if stale && fetching == nil {
		v.fetching = make(chan struct{})
	}
	keys, failed = v.keys, v.failed
	v.mu.Unlock()
	switch {
	case !stale, fetching != nil && age == keysLife:
		return keys, failed
	case fetching == nil:
		v.refresh(context.WithoutCancel(ctx))
	default:
		select {
		case <-fetching:
		case <-ctx.Done():
			return keys, true
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.keys, v.failed
}

func (v *tokenVerifier) refresh(ctx context.Context) {
	keys, err := fetchKeys(ctx, v.URL)
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.fetched, v.failed = time.Now(), err != nil; err == nil {
		v.keys = keys
	}
	close(v.fetching)
	v.fetching = nil
}

// fetchKeys reads a key set, or an OpenID configuration and the key set that it names.
func fetchKeys(ctx context.Context, from string) ([]jose.JSONWebKey, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	document, err := fetch(ctx, from)
	var provider struct {
		Keys string `json:"jwks_uri"`
	}
	if err == nil && json.Unmarshal(document, &provider) == nil && provider.Keys != "" {
		document, err = fetch(ctx, provider.Keys)
	}
	if err != nil {
		return nil, err
	}
	return parseKeys(document)
}

func fetch(ctx context.Context, from string) ([]byte, error) {
	if err := checkURL(from); err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, from, nil)
	if err != nil {
		return nil, err
	}
	req.Close = true
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }() // it has been read, or is not wanted
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", from, resp.Status)
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxDocumentBytes))
}

// checkURL refuses one whose keys could be swapped on the way.
func checkURL(text string) error {
	if u, err := url.Parse(text); err == nil && u.Host != "" && u.User == nil {
		addr, _ := netip.ParseAddr(u.Hostname()) // the zero one is not loopback
		if u.Scheme == "https" || u.Scheme == "http" && (addr.IsLoopback() || u.Hostname() == "localhost") {
			return nil
		}
	}
	return fmt.Errorf("%w: keys are fetched from an https:// URL without a password, or from http:// on loopback", ErrInvalid)
}

// parseKeys reads public keys, in any of the forms of Issuer.Key.
func parseKeys(data []byte) (keys []jose.JSONWebKey, err error) {
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")):
		keys, err = parseKeySet(data)
	case bytes.Contains(data, []byte("-----BEGIN")):
		for block, rest := pem.Decode(data); block != nil && err == nil; block, rest = pem.Decode(rest) {
			var key jose.JSONWebKey
			key, err = parseKey(block.Bytes)
			keys = append(keys, key)
		}
	default:
		keys = make([]jose.JSONWebKey, 1)
		keys[0], err = parseKey(data)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	case len(keys) == 0 || len(keys) > maxKeys:
		return nil, fmt.Errorf("%w: an issuer has 1 to %d public keys for signatures, not %d", ErrInvalid, maxKeys, len(keys))
	}
	return keys, nil
}

func parseKey(der []byte) (jose.JSONWebKey, error) {
	if cert, err := x509.ParseCertificate(der); err == nil {
		return jose.JSONWebKey{Key: cert.PublicKey}, nil
	}
	if key, err := x509.ParsePKCS1PublicKey(der); err == nil {
		return jose.JSONWebKey{Key: key}, nil
	}
	key, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		return jose.JSONWebKey{}, errors.New("the key is neither a public key nor a certificate")
	}
	return jose.JSONWebKey{Key: key}, nil
}

// parseKeySet passes over keys of kinds that it does not know, as RFC 7517 asks.
func parseKeySet(data []byte) (keys []jose.JSONWebKey, err error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if json.Unmarshal(data, &set) != nil {
		return nil, errors.New("the key set is not JSON with a list of keys")
	}
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		switch {
		case key.UnmarshalJSON(raw) != nil || key.Use == "enc":
		case !key.IsPublic():
			return nil, errors.New("the key set holds a secret or a private key")
		default:
			keys = append(keys, key)
		}
	}
	return keys, nil
}
