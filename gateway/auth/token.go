package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const (
	// MaxTokenBytes bounds a token.
	MaxTokenBytes = 32 << 10
	// clockSkew is how far ahead of ours an issuer's clock may be.
	clockSkew = time.Minute
	secretKey = "cluster"
)

var errBadSignature = errors.New("no issuer that the cluster trusts has signed the token")

func algorithms() []jose.SignatureAlgorithm {
	return []jose.SignatureAlgorithm{
		jose.HS256, jose.HS384, jose.HS512, jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
		jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
	}
}

// secret returns the cluster's own, which it makes on first use.
func (a *Authority) secret(ctx context.Context) ([]byte, error) {
	if item, ok := a.secrets.Get(secretKey); ok {
		return item.Value, nil
	}
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // it never fails
	err := a.secrets.Edit(ctx, secretKey, func(old *[]byte) (*[]byte, error) {
		if old != nil {
			secret = *old
		}
		return &secret, nil
	})
	return secret, err
}

func (a *Authority) signingKey(ctx context.Context) ([]byte, error) {
	secret, err := a.secret(ctx)
	return SCRAMSHA256.mac(secret, "tokens"), err
}

// ownIssuer is the iss of the cluster's own tokens.
func (a *Authority) ownIssuer() string { return "sluice:" + a.cfg.Store.Cluster().ID.String() }

// CreateToken signs a token for a user that by manages, and its caller audits. It lasts
// for lifetime or, if that is zero, until the user is deleted or its tokens are revoked.
func (a *Authority) CreateToken(ctx context.Context, by *Principal, name string, lifetime time.Duration) (string, error) {
	if lifetime < 0 || lifetime > 0 && lifetime < time.Second {
		return "", fmt.Errorf("%w: a token lasts for a second at least", ErrInvalid)
	}
	if err := a.users.Sync(ctx); err != nil {
		return "", err
	}
	u, err := a.managed(by, name)
	if err != nil {
		return "", err
	}
	key, err := a.signingKey(ctx)
	if err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: key}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return "", err
	}
	now := time.Now()
	claims := jwt.Claims{Issuer: a.ownIssuer(), Subject: name, ID: u.TokenID, IssuedAt: jwt.NewNumericDate(now)}
	if lifetime > 0 {
		claims.Expiry = jwt.NewNumericDate(now.Add(lifetime + time.Second - 1)) // it is cut to whole seconds
	}
	return jwt.Signed(signer).Claims(claims).Serialize()
}

// RevokeTokens ends every token that CreateToken has made for a user, and the connections made with them.
func (a *Authority) RevokeTokens(ctx context.Context, by *Principal, name string) error {
	return a.editManaged(ctx, by, name, func(u user) (*user, error) {
		u.TokenID = rand.Text()
		return &u, nil
	})
}

// Token returns the principal that a JSON Web Token proves.
func (a *Authority) Token(ctx context.Context, token string, host netip.Addr) (*Principal, error) {
	p, err := a.verify(ctx, token)
	if err != nil && !errors.Is(err, ErrUnavailable) {
		err = fmt.Errorf("%w: %w", ErrUnauthenticated, err)
	}
	if err != nil {
		return nil, a.audit.failed(ByToken, "", host, err)
	}
	p.Host = host
	if _, err := a.standingOf(p); err != nil {
		a.catchUp(ctx, a.users.Sync) // its user may just have been made
	}
	return a.settle(p)
}

// verify's errors quote nothing of the token, so they leave out the library's.
func (a *Authority) verify(ctx context.Context, token string) (*Principal, error) {
	if len(token) > MaxTokenBytes {
		return nil, fmt.Errorf("the token has %d bytes, and the limit is %d", len(token), MaxTokenBytes)
	}
	var claims jwt.Claims
	parsed, err := jwt.ParseSigned(token, algorithms())
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&claims) != nil {
		return nil, errors.New("the token is not a signed JSON Web Token")
	}
	p := &Principal{Name: claims.Subject, Method: ByToken, Proof: claims.ID}
	if claims.Issuer == a.ownIssuer() {
		err = a.verifyOwn(ctx, parsed)
	} else if err = a.verifyIssued(ctx, parsed, claims, p); errors.Is(err, errBadSignature) {
		a.catchUp(ctx, a.issuers.Sync)
		err = a.verifyIssued(ctx, parsed, claims, p)
	}
	switch {
	case err != nil:
		return nil, err
	case CheckName(p.Name) != nil:
		return nil, errors.New("the token names no principal")
	case claims.NotBefore != nil && time.Until(claims.NotBefore.Time()) > clockSkew:
		return nil, errors.New("the token is not valid yet")
	case claims.Expiry != nil:
		// The bounds keep it from being the zero time, and from being too late to encode.
		p.Expires = time.Unix(min(max(int64(*claims.Expiry), 1), 1<<37), 0)
	}
	return p, nil
}

func (a *Authority) verifyOwn(ctx context.Context, parsed *jwt.JSONWebToken) error {
	key, err := a.signingKey(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	case parsed.Claims(key) != nil:
		return errBadSignature
	}
	return nil
}

// verifyIssued finds the issuer that signed a token, and names p as that says.
func (a *Authority) verifyIssued(ctx context.Context, parsed *jwt.JSONWebToken, claims jwt.Claims, p *Principal) error {
	failure := errBadSignature
	for _, v := range a.verifiers.candidates(claims.Issuer) {
		if v.Audience != "" && !claims.Audience.Contains(v.Audience) {
			continue
		}
		var all map[string]any
		switch err := v.check(ctx, parsed, &all); {
		case err == nil:
			p.Name, _ = all[v.Claim].(string)
			p.Issuer, p.Proof = v.Name, v.ID
			return nil
		case errors.Is(err, ErrUnavailable):
			failure = err
		}
	}
	return failure
}
