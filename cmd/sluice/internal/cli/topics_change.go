package cli

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kadm"

	"sluice/gateway/catalog"
	"sluice/internal/config"
)

// Kafka's names for the settings of a topic that the commands know.
const (
	retentionMs     = "retention.ms"
	retentionBytes  = "retention.bytes"
	maxMessageBytes = "max.message.bytes"
)

func parseSettings(pairs []string) (map[string]*string, error) {
	settings := map[string]*string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, config.Errorf("config", "%q is not NAME=VALUE, such as retention.ms=60000", pair)
		}
		settings[key] = &value
	}
	return settings, nil
}

// createTopicCommand makes create or, with partitioned, create-partitioned-topic.
// Left to itself, create does what a user of the name's protocol expects: Kafka's
// bare name gets the cluster's partitions, and Pulsar's longer one gets none.
func (c *client) createTopicCommand(partitioned bool) *cobra.Command {
	var partitions int32
	var pairs []string
	use, short := "create TOPIC", "Create a topic"
	if partitioned {
		use, short = "create-partitioned-topic TOPIC", "Create a partitioned topic"
	}
	cmd := c.command(use, short, func(ctx context.Context, args []string) (report, error) {
		settings, err := parseSettings(pairs)
		if err != nil {
			return nil, err
		}
		who, err := c.identity(ctx)
		if err != nil {
			return nil, err
		}
		if inKafka(who.Home, args[0]) && (partitioned || partitions > 0 || len(pairs) > 0 || !strings.Contains(args[0], "/")) {
			return c.withKafka(ctx, func(ctx context.Context, k cluster) (report, error) {
				return k.create(ctx, args[0], partitions, settings)
			})
		}
		t, err := catalog.ParseAddress(topicAt(who.Home, args[0]))
		switch {
		case err != nil:
			return nil, err
		case len(pairs) > 0:
			return nil, config.Errorf("config", "Kafka's settings are for the topics that it reaches; use the set- commands on %s", t)
		case partitioned && partitions == 0:
			return nil, config.Errorf("partitions", "it is missing, and only a topic that Kafka reaches has a default")
		}
		return c.withAdmin(ctx, func(ctx context.Context, a admin) (report, error) { return a.create(ctx, t, partitions) })
	})
	cmd.Flags().VarP(config.Int(&partitions, 1, math.MaxInt32), "partitions", "p", "the number of partitions (default the cluster's for a bare name, and none for TENANT/NAMESPACE/TOPIC)")
	cmd.Flags().StringArrayVarP(&pairs, "config", "c", nil, "a setting by Kafka's name, as `NAME=VALUE`; may be repeated")
	return cmd
}

func (k cluster) create(ctx context.Context, arg string, partitions int32, settings map[string]*string) (report, error) {
	name, err := topicName(k.home, arg)
	if err != nil {
		return nil, err
	}
	const clusterDefault = -1
	made, err := k.CreateTopic(ctx, cmp.Or(partitions, clusterDefault), clusterDefault, settings, name)
	return done("Created topic %s with %d partition(s)", name, made.NumPartitions), refusal(err, made.ErrMessage)
}

func (a admin) create(ctx context.Context, t catalog.Address, partitions int32) (report, error) {
	if partitions == 0 {
		return done("Created topic %s, unpartitioned", shortName(t)), a.send(ctx, http.MethodPut, topicPath(t), nil)
	}
	return done("Created topic %s with %d partition(s)", shortName(t), partitions), a.send(ctx, http.MethodPut, topicPath(t)+"/partitions", partitions)
}

func (c *client) updateTopicCommand() *cobra.Command {
	var partitions int32
	var pairs, unset []string
	cmd := c.adminVerb("update TOPIC", "Add partitions to a topic, or change its settings", func(ctx context.Context, a admin, args []string) (report, error) {
		settings, err := parseSettings(pairs)
		if err != nil {
			return nil, err
		}
		var changes []kadm.AlterConfig
		for key, value := range settings {
			changes = append(changes, kadm.AlterConfig{Op: kadm.SetConfig, Name: key, Value: value})
		}
		for _, key := range unset {
			changes = append(changes, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: key})
		}
		if partitions == 0 {
			return c.alterTopic(ctx, args[0], changes)
		}
		return c.growTopic(ctx, a, args[0], partitions, changes)
	})
	cmd.Aliases = []string{"update-partitioned-topic"}
	cmd.Flags().VarP(config.Int(&partitions, 1, math.MaxInt32), "partitions", "p", "the new number of partitions")
	cmd.Flags().StringArrayVarP(&pairs, "config", "c", nil, "a setting by Kafka's name, as `NAME=VALUE`; may be repeated")
	cmd.Flags().Var(config.List(&unset), "delete-config", "settings that go back to the inherited values")
	return cmd
}

// growTopic makes the other changes first, as this is the one that cannot be undone.
func (c *client) growTopic(ctx context.Context, a admin, arg string, partitions int32, changes []kadm.AlterConfig) (report, error) {
	t, err := catalog.ParseAddress(arg)
	if err != nil {
		return nil, err
	}
	has, err := a.partitions(ctx, t)
	switch {
	case err != nil:
	case has == 0:
		err = config.Errorf("partitions", "%q is not a partitioned topic, and cannot become one", shortName(t))
	case partitions < has:
		err = config.Errorf("partitions", "topic %q has %d, and partitions can only be added", shortName(t), has)
	case len(changes) > 0:
		_, err = c.alterTopic(ctx, arg, changes)
	}
	if err == nil && partitions > has {
		err = a.send(ctx, http.MethodPost, topicPath(t)+"/partitions", partitions)
	}
	return done("Updated topic %s", shortName(t)), err
}

func (c *client) alterTopic(ctx context.Context, arg string, changes []kadm.AlterConfig) (report, error) {
	if len(changes) == 0 {
		return nil, errNothingToChange
	}
	return c.withKafka(ctx, func(ctx context.Context, k cluster) (report, error) {
		t, err := k.topic(ctx, arg, false)
		if err != nil {
			return nil, err
		}
		all, err := k.AlterTopicConfigs(ctx, changes, t.name)
		r, missing := all.On(t.name, nil)
		return done("Updated topic %s", t.name), refusal(cmp.Or(err, missing, r.Err), r.ErrMessage)
	})
}

// setRetentionCommand prefers Kafka's settings, which can be set one at a time and in finer units.
func (c *client) setRetentionCommand() *cobra.Command {
	var r retention
	var cmd *cobra.Command
	cmd = c.command("set-retention TOPIC", "Set how long and how much is kept", func(ctx context.Context, args []string) (report, error) {
		who, err := c.identity(ctx)
		if err != nil {
			return nil, err
		}
		if inKafka(who.Home, args[0]) {
			return c.alterTopic(ctx, args[0], r.changes(cmd.Flags()))
		}
		t, errName := catalog.ParseAddress(topicAt(who.Home, args[0]))
		body, errFlags := r.body(cmd.Flags())
		if err := cmp.Or(errName, errFlags); err != nil {
			return nil, err
		}
		return c.withAdmin(ctx, func(ctx context.Context, a admin) (report, error) {
			return done("Updated topic %s", shortName(t)), a.send(ctx, http.MethodPost, topicPath(t)+"/retention", body)
		})
	})
	r.bind(cmd.Flags())
	return cmd
}

func (r *retention) changes(flags *pflag.FlagSet) (changes []kadm.AlterConfig) {
	if flags.Changed("time") {
		ms := r.age.Milliseconds()
		if r.age < 0 {
			ms = -1
		}
		changes = append(changes, kadm.AlterConfig{Name: retentionMs, Value: new(strconv.FormatInt(ms, 10))})
	}
	if flags.Changed("size") {
		changes = append(changes, kadm.AlterConfig{Name: retentionBytes, Value: new(strconv.FormatInt(r.size, 10))})
	}
	return changes
}
