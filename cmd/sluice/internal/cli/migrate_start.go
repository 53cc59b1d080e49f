package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sluice/cmd/sluice/internal/clientconfig"
	"sluice/geo/migrate"
	"sluice/internal/config"
)

func (m *migration) startCommand() *cobra.Command {
	var r migrate.Request
	var rate int64
	cmd := m.verb("start", "Copy the source's topics and groups, and then follow them", func(ctx context.Context, a admin) (report, error) {
		if rate != 0 {
			r.Rate = new(max(rate, 0))
		}
		m.warnIfSecretsInTheClear(a, r)
		for some, left := r, r.Users; ; left = left[len(some.Users):] {
			some.Users = left[:min(len(left), migrate.UsersInRequest)]
			if err := a.send(ctx, http.MethodPut, m.path, some); err != nil {
				return nil, err
			}
			if len(some.Users) == len(left) {
				return m.status(ctx, a)
			}
		}
	})
	cmd.Flags().Var(perSecond{config.Limit(&rate, config.Size(&rate, 1, math.MaxInt64))}, "rate",
		"the most bytes a second that the whole cluster replays, such as 50MiB (at first unlimited)")
	config.BoolVar(cmd.Flags(), &r.ReplaceUsers, "replace-users", "give the namespace's existing users the credentials in --users")
	m.withAccess(cmd, &r).Flag("topics").Usage = "a regular expression for the whole names of the topics to add (default: at first all, and later none)"
	return cmd
}

// withSource gives a command the flags that say what to migrate, and fills r from them before it runs.
func (m *migration) withSource(cmd *cobra.Command, r *migrate.Request) *cobra.Command {
	var brokers []string
	var path string
	cmd.Flags().Var(config.List(&brokers), "source", "some of the Kafka cluster's brokers, as the gateways reach them: HOST:PORT[,...]")
	cmd.Flags().StringVar(&path, "command-config", "", "a Kafka client's properties file, for TLS and SASL")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		r.Topics, r.Source.Seeds = m.topics, clientconfig.Seeds(strings.Join(brokers, ","))
		return m.readSource(r, path)
	}
	return m.withTopics(cmd)
}

func (m *migration) readSource(r *migrate.Request, path string) error {
	if path != "" {
		file, err := clientconfig.Open(path, m.environ)
		if err != nil {
			return err
		}
		if r.Source, err = file.Source(r.Source.Seeds); err != nil {
			return err
		}
	}
	if len(r.Source.Seeds) == 0 {
		return errors.New("give the source's brokers as --source HOST:PORT, or as bootstrap.servers in --command-config")
	}
	return r.Source.Check()
}

func (m *migration) warnIfSecretsInTheClear(a admin, r migrate.Request) {
	secret := r.Source.SASL != nil || r.Source.TLS != nil && r.Source.TLS.Key != "" || len(r.Users) > 0 ||
		r.Registry != nil && r.Registry.Password+r.Registry.Token != ""
	if u, err := url.Parse(a.base); err == nil && secret && u.Scheme == "http" && !isLoopback(u.Hostname()) {
		fmt.Fprintf(m.stderr, "sluice: warning: the source's credentials go to %s unencrypted; use an https:// --admin-url\n", u.Host)
	}
}

// perSecond lets a size be written as a rate.
type perSecond struct{ pflag.Value }

func (p perSecond) Set(text string) error {
	return p.Value.Set(strings.TrimSuffix(strings.TrimSpace(text), "/s"))
}
