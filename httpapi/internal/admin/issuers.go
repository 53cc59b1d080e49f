package admin

import (
	"context"

	"sluice/gateway/auth"
)

func issuerRoutes() []route {
	type r = request
	return []route{
		fresh("GET", ourPath+"/issuers", superuser, (*r).listIssuers),
		fresh("PUT", ourPath+"/issuers/{issuer}", superuser, (*r).putIssuer),
		fresh("DELETE", ourPath+"/issuers/{issuer}", superuser, (*r).deleteIssuer),
	}
}

// IssuerSettings are those of an auth.Issuer that may be shown.
type IssuerSettings struct {
	URL      string `json:"url,omitempty"`
	Issuer   string `json:"issuer,omitempty"`
	Audience string `json:"audience,omitempty"`
	Claim    string `json:"claim,omitempty"`
	Home     string `json:"home,omitempty"`
	Confined bool   `json:"confined,omitempty"`
}

// IssuerChange makes or replaces an issuer.
type IssuerChange struct {
	IssuerSettings
	Secret []byte `json:"secret,omitempty"`
	Key    []byte `json:"key,omitempty"`
}

// Issuer is one in a listing.
type Issuer struct {
	Name      string `json:"name"`
	CheckedBy string `json:"checkedBy"` // secret, key or url
	IssuerSettings
}

func (r *request) listIssuers(context.Context) (any, error) {
	issuers := []Issuer{}
	for _, i := range r.auth.Issuers() {
		shown := Issuer{i.Name, "url", IssuerSettings{i.URL, i.Issuer, i.Audience, i.Claim, i.Home.String(), i.Confined}}
		switch {
		case i.Secret != nil:
			shown.CheckedBy = "secret"
		case i.Key != nil:
			shown.CheckedBy = "key"
		}
		issuers = append(issuers, shown)
	}
	return issuers, nil
}

func (r *request) putIssuer(ctx context.Context) (_ any, err error) {
	var c IssuerChange
	if err := decodeStrictly(r.body, &c); err != nil {
		return nil, err
	}
	i := auth.Issuer{
		Name: r.path["issuer"], Secret: c.Secret, Key: c.Key, URL: c.URL,
		Issuer: c.Issuer, Audience: c.Audience, Claim: c.Claim, Confined: c.Confined,
	}
	if c.Home != "" {
		if i.Home, err = parseHome(c.Home); err != nil {
			return nil, err
		}
	} else if c.Confined {
		return nil, invalid("an issuer is confined to the tenant of its home, so it needs one")
	}
	if err := r.auth.PutIssuer(ctx, i); err != nil {
		return nil, err
	}
	r.audited = []any{"url", c.URL, "issuer", c.Issuer, "audience", c.Audience, "claim", c.Claim, "home", c.Home, "confined", c.Confined}
	return nil, nil
}

func (r *request) deleteIssuer(ctx context.Context) (any, error) {
	return nil, r.auth.DeleteIssuer(ctx, r.path["issuer"])
}
