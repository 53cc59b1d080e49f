package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/cmd/sluice/internal/sql/trino"
	"sluice/httpapi"
	"sluice/internal/config"
	"sluice/metadata"
)

type trinoReport struct {
	URL       string `json:"url"`
	Catalog   string `json:"catalog"`
	Schema    string `json:"schema"`
	Namespace string `json:"namespace"`
}

func (r trinoReport) write(t table) {
	t.row(fmt.Sprintf("Trino is ready, with the topics of %s as tables. Stop it with Ctrl-C.", r.Namespace))
	t.row("  Client", fmt.Sprintf("trino --server %s --catalog %s --schema %s", r.URL, r.Catalog, r.Schema))
	t.row("  JDBC", fmt.Sprintf("jdbc:trino:%s/%s/%s", strings.TrimPrefix(r.URL, "http:"), r.Catalog, r.Schema))
}

func (c *client) trinoCommand() *cobra.Command {
	var place string
	s := trino.Server{Port: 8090, HeapBytes: 2 << 30}
	cmd := &cobra.Command{Use: "trino", Short: "Run Trino on this machine, with each topic that has a schema as a table", Args: arguments}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if s.Installation, err = trino.Find(cmp.Or(place, c.env("trino")), os.Getenv("JAVA_HOME")); err != nil {
			return &config.Error{Setting: "trino", Problem: err}
		}
		who, err := c.identity(cmd.Context())
		if err != nil {
			return err
		}
		if s.Kafka, err = c.kafkaForTrino(cmd.Context(), who); err != nil {
			return err
		}
		if s.Registry, err = c.registryForTrino(who); err != nil {
			return err
		}
		s.Environ, s.Log = c.environForEngine(), c.stderr
		s.Ready = func(url string) {
			_ = c.print(cmd.OutOrStdout(), trinoReport{url, trino.Catalog, "default", who.Home}) // Trino serves whether or not anyone reads it
		}
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		return s.Run(ctx)
	}
	flags := cmd.Flags()
	flags.StringVar(&place, "trino", "", "where Trino's server is installed, if trino-server is not on PATH; also SLUICE_TRINO")
	flags.Var(config.Int(&s.Port, 1, 65535), "port", "Trino's port, on 127.0.0.1")
	flags.Var(config.Size(&s.HeapBytes, 512<<20, 1<<40), "heap", "Trino's memory")
	flags.StringArrayVar(&s.JavaOptions, "java-option", nil, "an option for Java; may be repeated")
	flags.StringArrayVar(&s.Catalogs, "catalog", nil, "the file of another catalog, to join with; may be repeated")
	return cmd
}

func (c *client) kafkaForTrino(ctx context.Context, who httpapi.Identity) (k trino.Kafka, err error) {
	if k.Addrs, k.TLS, err = c.reach(who, "Kafka", func(l metadata.Listener) string { return l.Kafka }); err != nil {
		return k, err
	}
	cred, err := c.credentials()
	if err != nil {
		return k, err
	}
	if file := cmp.Or(c.login.caFile, c.env("ca-file")); file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return k, &config.Error{Setting: "ca-file", Problem: err}
		}
		k.Authorities = string(pem)
	}
	if cred.hasCertificate() {
		k.Certificate = &cred.tls.Certificates[0]
	}
	if !who.Enforced || !cred.hasSecret() {
		return k, nil
	}
	if cred.token != "" {
		return k, errors.New("a token cannot be passed to Trino's Kafka connector; log in with --user or --client-cert")
	}
	options, err := c.kafkaLogin(ctx, k.Addrs, k.TLS, false)
	if err != nil {
		return k, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	mechanism, err := cred.scram(ctx, options)
	if err != nil {
		return k, err
	}
	k.Mechanism, k.User, k.Password = mechanism.Name(), cred.user, cred.password
	return k, nil
}

// registryForTrino begins with --admin-url, which is known to be within reach.
func (c *client) registryForTrino(who httpapi.Identity) (r trino.Registry, err error) {
	cred, err := c.credentials()
	if err != nil {
		return r, err
	}
	u, err := c.nodeURL()
	if err != nil {
		return r, err
	}
	if u.User = nil; who.Gateway {
		r.URLs = []string{strings.TrimSuffix(u.JoinPath("/").String(), "/")}
	}
	addrs, secure, err := c.reach(who, "HTTP", func(l metadata.Listener) string { return l.HTTP })
	if err != nil && len(r.URLs) == 0 {
		return r, err
	}
	scheme := "http://"
	if secure {
		scheme = "https://"
	}
	for _, addr := range addrs {
		if !slices.Contains(r.URLs, scheme+addr) {
			r.URLs = append(r.URLs, scheme+addr)
		}
	}
	r.Client, r.Sign = cred.httpClient(), cred.sign
	r.Client.Timeout = c.timeout
	return r, nil
}
