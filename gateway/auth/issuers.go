package auth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"

	"sluice/gateway/catalog"
	"sluice/metadata"
)

const (
	maxIssuers = 10_000
	// maxAlike bounds the issuers that one token is tried against, twice over.
	maxAlike       = 64
	maxClaimBytes  = 1024
	maxKeyBytes    = 64 << 10
	minSecretBytes = 32
)

// Issuer is a signer of tokens that the cluster trusts. It has one of Secret, Key and URL.
type Issuer struct {
	Name string `json:"-"`
	// Secret is for HMAC. Outside PutIssuer it is empty, and not nil, if there is one.
	Secret []byte `json:"secret,omitempty"`
	// Key is public keys or certificates in PEM, one public key in DER, or a JSON key set.
	Key []byte `json:"key,omitempty"`
	// URL is that of a JSON key set, or of an OpenID provider's configuration.
	URL string `json:"url,omitempty"`

	// Issuer and Audience, if not empty, must be a token's iss and among its aud.
	Issuer   string `json:"issuer,omitempty"`
	Audience string `json:"audience,omitempty"`
	// Claim names the principal. Empty is sub.
	Claim string `json:"claim"`

	// Home is that of its principals that are no user. The zero value is the default namespace.
	Home metadata.Namespace `json:"home"`
	// Confined makes its tokens good in Home's tenant only.
	Confined bool `json:"confined,omitempty"`
}

// issuer is an Issuer as it is stored.
type issuer struct {
	Issuer
	ID string `json:"id"` // changes with anything that could make one of its tokens bad
}

// Issuers returns all of them, in order of name, for a caller that has been authorized.
func (a *Authority) Issuers() (issuers []Issuer) {
	for _, item := range a.issuers.List("") {
		shown := item.Value.Issuer
		if shown.Name = item.Key; shown.Secret != nil {
			shown.Secret = []byte{}
		}
		issuers = append(issuers, shown)
	}
	return issuers
}

// PutIssuer makes or replaces an issuer. Its caller audits that, and must be a superuser even
// for a tenant's: nodes fetch its URL, and it could claim another issuer's tokens.
// Connections made with the tokens of one that it changes end.
func (a *Authority) PutIssuer(ctx context.Context, i Issuer) error {
	i.Claim, i.Home = cmp.Or(i.Claim, "sub"), cmp.Or(i.Home, catalog.Default())
	if err := a.checkIssuer(i); err != nil {
		return err
	}
	if _, err := a.latestNamespace(ctx, i.Home); err != nil {
		return err
	}
	return a.issuers.Edit(ctx, i.Name, func(old *issuer) (*issuer, error) {
		if item, _ := a.issuers.Get(i.Name); old != nil && i.Confined && a.outlived(item.Created, metadata.Namespace{Tenant: i.Home.Tenant}) {
			return nil, fmt.Errorf("%w: issuer %q is older than its tenant; delete it and make it again", ErrInvalid, i.Name)
		}
		if old != nil && old.sameKeys(i) && old.Issuer.Issuer == i.Issuer && old.Audience == i.Audience && old.Claim == i.Claim {
			return &issuer{i, old.ID}, nil
		}
		return &issuer{i, rand.Text()}, a.checkRivals(i)
	})
}

// DeleteIssuer is for a caller such as PutIssuer's.
func (a *Authority) DeleteIssuer(ctx context.Context, name string) error {
	return a.issuers.Edit(ctx, name, func(old *issuer) (*issuer, error) {
		if old == nil {
			return nil, fmt.Errorf("issuer %.512q %w", name, ErrNotFound)
		}
		return nil, nil
	})
}

func (i Issuer) sameKeys(other Issuer) bool {
	return bytes.Equal(i.Secret, other.Secret) && bytes.Equal(i.Key, other.Key) && i.URL == other.URL
}

func (a *Authority) checkIssuer(i Issuer) error {
	switch sources := min(len(i.Secret), 1) + min(len(i.Key), 1) + min(len(i.URL), 1); {
	case catalog.CheckKafkaName(i.Name) != nil:
		return fmt.Errorf("%w: an issuer's name is up to 249 letters, digits, '.', '_' and '-'", ErrInvalid)
	case sources != 1:
		return fmt.Errorf("%w: an issuer has one of a secret, a public key and a URL", ErrInvalid)
	case max(len(i.Secret), len(i.Key)) > maxKeyBytes, max(len(i.URL), len(i.Issuer), len(i.Audience), len(i.Claim)) > maxClaimBytes:
		return fmt.Errorf("%w: an issuer's keys have up to %d bytes, and its other settings %d each", ErrInvalid, maxKeyBytes, maxClaimBytes)
	case i.Issuer == a.ownIssuer():
		return fmt.Errorf("%w: %s is the cluster itself", ErrInvalid, i.Issuer)
	case len(i.Secret) > 0 && len(i.Secret) < minSecretBytes:
		return fmt.Errorf("%w: a secret has at least %d bytes", ErrInvalid, minSecretBytes)
	case i.URL != "" && (i.Issuer == "" || i.Audience == ""):
		return fmt.Errorf("%w: a key set's URL needs an issuer and an audience, or tokens for any other service would do", ErrInvalid)
	case i.URL != "":
		return checkURL(i.URL)
	case len(i.Key) > 0:
		_, err := parseKeys(i.Key)
		return err
	}
	return nil
}

// checkRivals keeps a token from being good for two issuers, and bounds the tries for one.
func (a *Authority) checkRivals(i Issuer) error {
	others := slices.DeleteFunc(a.issuers.List(""), func(item metadata.Item[issuer]) bool { return item.Key == i.Name })
	overlap := func(x, y string) bool { return x == y || x == "" || y == "" }
	alike := 0
	for _, item := range others {
		other := item.Value.Issuer
		if other.Issuer == i.Issuer {
			alike++
		}
		if other.sameKeys(i) && overlap(other.Issuer, i.Issuer) && overlap(other.Audience, i.Audience) {
			return fmt.Errorf("%w: issuer %q would accept the same tokens; give the two different audiences", ErrInvalid, item.Key)
		}
	}
	switch {
	case len(others) >= maxIssuers:
		return fmt.Errorf("%w of %d issuers", ErrLimit, maxIssuers)
	case alike >= maxAlike:
		return fmt.Errorf("%w of %d issuers with the same iss, or with none", ErrLimit, maxAlike)
	}
	return nil
}

// verifierIndex has the issuers' keys, by the iss that they require.
type verifierIndex struct {
	mu    sync.RWMutex
	byISS map[string][]*tokenVerifier // each in order of name; replaced, never modified
}

func (x *verifierIndex) apply(removed, added []metadata.Item[issuer]) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byISS == nil {
		x.byISS = map[string][]*tokenVerifier{}
	}
	for _, item := range removed {
		iss := item.Value.Issuer.Issuer
		x.byISS[iss] = slices.DeleteFunc(slices.Clone(x.byISS[iss]), func(v *tokenVerifier) bool { return v.Name == item.Key })
		if len(x.byISS[iss]) == 0 {
			delete(x.byISS, iss)
		}
	}
	for _, item := range added {
		item.Value.Name = item.Key
		iss := item.Value.Issuer.Issuer
		alike := append(slices.Clone(x.byISS[iss]), newTokenVerifier(item.Value))
		slices.SortFunc(alike, func(a, b *tokenVerifier) int { return cmp.Compare(a.Name, b.Name) })
		x.byISS[iss] = alike
	}
}

func (x *verifierIndex) candidates(iss string) []*tokenVerifier {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if iss == "" {
		return x.byISS[""]
	}
	return slices.Concat(x.byISS[iss], x.byISS[""])
}
