package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/cmd/sluice/internal/bench"
)

func (c *client) benchCommand() *cobra.Command {
	cmd := bench.Command(c.benchTarget)
	cmd.GroupID = "client"
	c.bindAdminURL(cmd.Flags())
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := c.credentials(); err != nil { // so that an interrupt ends a prompt
			return err
		}
		ctx, stop := untilSignal(cmd.Context()) // so that an interrupted run removes its topic
		defer stop()
		cmd.SetContext(ctx)
		return run(cmd, args)
	}
	return cmd
}

// benchTarget takes addresses that were given for those of TLS if any other flag speaks of it.
func (c *client) benchTarget(ctx context.Context, given []string) ([]kgo.Opt, error) {
	if len(given) == 0 {
		route, err := c.findKafka(ctx)
		return route.login, err
	}
	cred, err := c.credentials()
	if err != nil {
		return nil, err
	}
	secure := cred.tls.RootCAs != nil || len(cred.tls.Certificates) > 0 || strings.HasPrefix(c.adminURL, "https://")
	return c.kafkaLogin(ctx, given, secure, true)
}
