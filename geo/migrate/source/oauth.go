package source

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sasl/oauth"
)

const (
	tokenTimeout  = 5 * time.Second
	maxTokenReply = 1 << 20
	// A token is used for half of its life, and for no longer than this.
	maxTokenAge = 5 * time.Minute
)

// tokens gets them by OAuth's grant for a client's credentials.
type tokens struct {
	login SASL
	http  *http.Client

	mu    sync.Mutex
	token string // by mu, as is until
	until time.Time
}

// newTokens trusts the brokers' authorities as well as the system's.
func newTokens(login SASL, brokers *TLS) *tokens {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if brokers != nil {
		roots.AppendCertsFromPEM([]byte(brokers.CA))
	}
	return &tokens{login: login, http: &http.Client{
		Timeout:       tokenTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		},
	}}
}

func (t *tokens) auth(ctx context.Context) (oauth.Auth, error) {
	t.mu.Lock()
	token, until := t.token, t.until
	t.mu.Unlock()
	if time.Now().After(until) {
		fresh, life, err := t.fetch(ctx)
		if err != nil {
			return oauth.Auth{}, fmt.Errorf("the token endpoint: %w", err)
		}
		token = fresh
		t.mu.Lock()
		t.token, t.until = token, time.Now().Add(life)
		t.mu.Unlock()
	}
	return oauth.Auth{Token: token, Extensions: t.login.Extensions}, nil
}

// fetch's errors have neither the URL nor the reply, which may hold secrets.
func (t *tokens) fetch(ctx context.Context) (token string, life time.Duration, err error) {
	form := url.Values{"grant_type": {"client_credentials"}}
	if t.login.Scope != "" {
		form.Set("scope", t.login.Scope)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, t.login.TokenURL, strings.NewReader(form.Encode()))
	if err != nil {
		return "", 0, errors.Unwrap(err)
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Accept", "application/json")
	req.SetBasicAuth(t.login.User, t.login.Password) // not escaped first, as Kafka's clients do not by default
	resp, err := t.http.Do(req)
	if err != nil {
		return "", 0, errors.Unwrap(err)
	}
	defer func() { _ = resp.Body.Close() }() // only read
	var reply struct {
		Token   string      `json:"access_token"`
		Seconds json.Number `json:"expires_in"`
	}
	if resp.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(resp.Body, maxTokenReply)).Decode(&reply) != nil || reply.Token == "" {
		return "", 0, fmt.Errorf("it answered %d, with no access token; check the client's id, secret and scope", resp.StatusCode)
	}
	seconds, _ := reply.Seconds.Float64() // with none, the token is used once
	return reply.Token, time.Duration(min(seconds/2, maxTokenAge.Seconds()) * float64(time.Second)), nil
}
