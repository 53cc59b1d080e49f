package cli

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sluice/geo/migrate"
	"sluice/internal/config"
)

func (m *migration) startCommand() *cobra.Command {
	var r migrate.Request
	var rate int64
	cmd := m.verb("start", "Copy the source's topics and groups, and then follow them", func(ctx context.Context, a admin) (report, error) {
		if err := a.send(ctx, http.MethodPut, m.path, r); err != nil {
			return nil, err
		}
		return m.status(ctx, a)
	})
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if r.Topics = m.topics; cmd.Flags().Changed("rate") {
			r.Rate = new(max(rate, 0))
		}
		if len(r.Source.Seeds) == 0 {
			return errors.New("give the source's brokers as --source HOST:PORT")
		}
		return r.Source.Check()
	}
	cmd.Flags().Var(config.List(&r.Source.Seeds), "source", "some of the Kafka cluster's brokers, as the gateways reach them: HOST:PORT[,...]")
	cmd.Flags().Var(perSecond{config.Limit(&rate, config.Size(&rate, 0, math.MaxInt64))}, "rate",
		"the most bytes a second that the whole cluster replays, such as 50MiB (at first unlimited)")
	return m.withTopics(cmd)
}

// perSecond lets a size be written as a rate.
type perSecond struct{ pflag.Value }

func (p perSecond) Set(text string) error {
	return p.Value.Set(strings.TrimSuffix(strings.TrimSpace(text), "/s"))
}
