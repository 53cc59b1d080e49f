package cli

import (
	"bytes"
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"sluice/httpapi"
	"sluice/internal/config"
)

func (c *client) issuersCommand() *cobra.Command {
	list := c.adminVerb("list", "List the issuers", func(ctx context.Context, a admin, _ []string) (report, error) {
		var issuers issuerList
		err := a.get(ctx, ourRoot+"issuers", &issuers)
		return issuers, err
	})
	remove := c.adminVerb("delete ISSUER", "Stop trusting an issuer, and end its tokens' connections", func(ctx context.Context, a admin, args []string) (report, error) {
		return done("Deleted issuer %s", args[0]), a.send(ctx, http.MethodDelete, issuerPath(args[0]), nil)
	})
	return parent("issuers", "Manage the outside signers of tokens that the cluster trusts", list, c.setIssuerCommand(), remove)
}

func issuerPath(name string) string { return ourRoot + "issuers/" + escapeName(name) }

func (c *client) setIssuerCommand() *cobra.Command {
	var change httpapi.IssuerChange
	var secretFile, keyFile string
	cmd := c.adminVerb("set ISSUER", "Trust an issuer, or replace all its settings", func(ctx context.Context, a admin, args []string) (_ report, err error) {
		if secretFile != "" { // whose every byte counts, as in Pulsar
			if change.Secret, err = c.readFile("secret-file", secretFile); err != nil {
				return nil, err
			}
		}
		if keyFile != "" {
			if change.Key, err = c.readFile("key-file", keyFile); err != nil {
				return nil, err
			}
			if bytes.Contains(change.Key, []byte("PRIVATE KEY-----")) {
				return nil, config.Errorf("key-file", "that is a private key, which is not sent; give the public one")
			}
		}
		return done("Set issuer %s", args[0]), a.send(ctx, http.MethodPut, issuerPath(args[0]), change)
	})
	f := cmd.Flags()
	f.StringVar(&secretFile, "secret-file", "", "a file whose bytes are the HMAC secret")
	f.StringVar(&keyFile, "key-file", "", "a file of public keys or certificates in PEM, a public key in DER, or a JSON key set")
	f.StringVar(&change.URL, "url", "", "the URL of a JSON key set, or of an OpenID configuration")
	f.StringVar(&change.Issuer, "issuer", "", "what a token's iss must be")
	f.StringVar(&change.Audience, "audience", "", "what must be among a token's aud")
	f.StringVar(&change.Claim, "claim", "", "the claim that names the principal (default sub)")
	f.StringVar(&change.Home, "home", "", "the TENANT/NAMESPACE of its principals that are no user (default "+defaultNamespace+")")
	config.BoolVar(f, &change.Confined, "confined", "its tokens are good only in the tenant of --home")
	return cmd
}

type issuerList []httpapi.Issuer

func (l issuerList) write(t table) {
	t.row("ISSUER", "CHECKED BY", "ISS", "AUDIENCE", "CLAIM", "HOME", "CONFINED")
	for _, i := range l {
		if i.URL != "" {
			i.CheckedBy = i.URL
		}
		t.row(i.Name, i.CheckedBy, i.Issuer, i.Audience, i.Claim, i.Home, i.Confined)
	}
}
