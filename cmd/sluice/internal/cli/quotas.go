package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sluice/gateway/catalog"
	"sluice/gateway/quota"
	"sluice/internal/config"
	"sluice/metadata"
)

func (c *client) quotasCommand() *cobra.Command {
	var of quotaHolder
	get := c.adminVerb("get", "Show a quota, and how much of it is used", func(ctx context.Context, a admin, _ []string) (report, error) {
		return of.read(ctx, a)
	})
	remove := c.adminVerb("remove", "Lift every limit of a quota", func(ctx context.Context, a admin, _ []string) (report, error) {
		path, subject, err := of.path(a.who.Home)
		if err != nil {
			return nil, err
		}
		return done("Removed the quota of %s", subject), a.send(ctx, http.MethodDelete, path, nil)
	})
	set := c.setQuotaCommand(&of)
	for _, cmd := range []*cobra.Command{get, set, remove} {
		of.bind(cmd.Flags())
	}
	clients := c.adminVerb("clients [NAMESPACE]", "List the quotas of a namespace's Kafka clients", func(ctx context.Context, a admin, args []string) (report, error) {
		ns, err := parseNamespace(args)
		if err != nil {
			return nil, err
		}
		var all clientQuotas
		err = a.get(ctx, ourRoot+namespacePath(ns)+"/clientQuotas", &all)
		return all, err
	})
	return parent("quotas", "Limit a tenant, a namespace, a topic or Kafka's clients", get, set, remove, clients)
}

// quotaHolder is what the flags say that a quota is on.
type quotaHolder struct {
	tenant, namespace, topic string
	clients                  quota.Entity
}

func (h *quotaHolder) bind(flags *pflag.FlagSet) {
	flags.StringVar(&h.tenant, "tenant", "", "the tenant")
	flags.StringVar(&h.namespace, "namespace", "", "the namespace, or the home of the Kafka clients")
	flags.StringVar(&h.topic, "topic", "", "the topic")
	flags.StringVar(&h.clients.User.Name, "kafka-user", "", "the Kafka clients of this principal")
	flags.StringVar(&h.clients.ID.Name, "client-id", "", "the Kafka clients with this client.id")
	config.BoolVar(flags, &h.clients.User.Default, "each-kafka-user", "each principal that has no quota of its own")
	config.BoolVar(flags, &h.clients.ID.Default, "each-client-id", "each client.id that has no quota of its own")
}

func (h *quotaHolder) forClients() bool { return h.clients != quota.Entity{} }

func (h *quotaHolder) path(home string) (path, subject string, err error) {
	inNamespace := h.namespace != "" || h.forClients()
	switch {
	case h.tenant != "" && h.topic == "" && !inNamespace:
		return ourRoot + tenantPath(h.tenant) + "/quota", "tenant " + h.tenant, nil
	case h.topic != "" && h.tenant == "" && !inNamespace:
		t, err := catalog.ParseAddress(topicAt(home, h.topic))
		return ourRoot + topicPath(t) + "/quota", "topic " + shortName(t), err
	case h.tenant != "" || h.topic != "" || !inNamespace:
		return "", "", errors.New("give one of --tenant, --namespace and --topic, or pick Kafka clients with --kafka-user or --client-id")
	}
	ns, err := parseNamespace([]string{cmp.Or(h.namespace, home)})
	if !h.forClients() {
		return ourRoot + namespacePath(ns) + "/quota", "namespace " + ns.String(), err
	}
	query := url.Values{
		"user": {h.clients.User.Name}, "eachUser": {fmt.Sprint(h.clients.User.Default)},
		"clientId": {h.clients.ID.Name}, "eachClientId": {fmt.Sprint(h.clients.ID.Default)},
	}
	return ourRoot + namespacePath(ns) + "/clientQuotas?" + query.Encode(), "those Kafka clients of namespace " + ns.String(), err
}

func (h *quotaHolder) read(ctx context.Context, a admin) (use quotaUse, err error) {
	path, _, err := h.path(a.who.Home)
	if err != nil {
		return use, err
	}
	if !h.forClients() {
		err = a.get(ctx, path, &use)
		return use, err
	}
	var all clientQuotas
	err = a.get(ctx, path, &all)
	if i := slices.IndexFunc(all, func(q quota.ClientQuota) bool { return q.Entity == h.clients }); i >= 0 {
		use.Quota.In, use.Quota.Out = all[i].In, all[i].Out
	}
	return use, err
}

// quotaLimit is one of a quota's limits.
type quotaLimit struct {
	flag, about string
	usage       string // its name among what is used; empty for a rate
	value       *int64
	bytes       bool
	rate        *metadata.Rate
}

func limitsOf(q *metadata.Quota) []quotaLimit {
	return []quotaLimit{
		{flag: "bytes-in", about: "what may be written in a second", value: &q.In.Bytes, bytes: true, rate: &q.In},
		{flag: "bytes-out", about: "what may be read in a second", value: &q.Out.Bytes, bytes: true, rate: &q.Out},
		{flag: "messages-in", about: "how many records may be written in a second", value: &q.In.Messages, rate: &q.In},
		{flag: "messages-out", about: "how many records may be read in a second", value: &q.Out.Messages, rate: &q.Out},
		{flag: "storage", about: "what may be stored", usage: "storageBytes", value: &q.StorageBytes, bytes: true},
		{flag: "namespaces", about: "the number of a tenant's namespaces", usage: "namespaces", value: &q.Namespaces},
		{flag: "topics", about: "the number of topics", usage: "topics", value: &q.Topics},
		{flag: "partitions", about: "the number of partitions", usage: "partitions", value: &q.Partitions},
		{flag: "connections", about: "the number of connections", usage: "connections", value: &q.Connections},
		{flag: "producers", about: "the number of producers", usage: "producers", value: &q.Producers},
		{flag: "consumers", about: "the number of consumers", usage: "consumers", value: &q.Consumers},
	}
}

func (c *client) setQuotaCommand(of *quotaHolder) *cobra.Command {
	var given metadata.Quota
	var cmd *cobra.Command
	cmd = c.adminVerb("set", "Set some limits of a quota, and keep the rest", func(ctx context.Context, a admin, _ []string) (report, error) {
		use, err := of.read(ctx, a)
		if err != nil {
			return nil, err
		}
		err = errNothingToChange
		for i, limit := range limitsOf(&use.Quota) {
			switch {
			case !cmd.Flags().Changed(limit.flag):
				continue
			case limit.rate == nil && of.forClients():
				return nil, config.Errorf(limit.flag, "a Kafka client's quota has only rates")
			case limit.rate != nil && limit.rate.Seconds > 1:
				return nil, config.Errorf(limit.flag, "the rate that is set is for %d seconds, not one; remove the quota first", limit.rate.Seconds)
			}
			*limit.value, err = max(*limitsOf(&given)[i].value, 0), nil
		}
		if err != nil {
			return nil, err
		}
		path, subject, _ := of.path(a.who.Home) // which read has checked
		return done("Set the quota of %s", subject), a.send(ctx, http.MethodPost, path, use.Quota)
	})
	for _, limit := range limitsOf(&given) {
		value := config.Int(limit.value, 1, math.MaxInt64)
		if limit.bytes {
			value = config.Size(limit.value, 1, math.MaxInt64)
		}
		cmd.Flags().Var(config.Limit(limit.value, value), limit.flag, limit.about+", or unlimited")
	}
	return cmd
}

type quotaUse struct {
	Quota metadata.Quota   `json:"quota"`
	Usage map[string]int64 `json:"usage,omitempty"`
}

func (l quotaLimit) format(n int64) string {
	text := fmt.Sprint(n)
	if l.bytes {
		text = roughSize(n)
	}
	switch {
	case l.rate == nil:
		return text
	case l.rate.Seconds > 1:
		return fmt.Sprintf("%s in %d s", text, l.rate.Seconds)
	}
	return text + "/s"
}

func (l quotaLimit) String() string {
	if *l.value == 0 {
		return "unlimited"
	}
	return l.format(*l.value)
}

func (u quotaUse) write(t table) {
	t.row("LIMIT", "QUOTA", "USED")
	for _, limit := range limitsOf(&u.Quota) {
		if used, counted := u.Usage[limit.usage]; counted {
			t.row(limit.flag, limit, limit.format(used))
		} else if *limit.value > 0 {
			t.row(limit.flag, limit, "")
		}
	}
}

type clientQuotas []quota.ClientQuota

func (all clientQuotas) write(t table) {
	name := func(m quota.Match) string {
		if m.Default {
			return "(each)"
		}
		return m.Name
	}
	t.row("USER", "CLIENT ID", "BYTES IN", "BYTES OUT", "MESSAGES IN", "MESSAGES OUT")
	for _, q := range all {
		l := limitsOf(&metadata.Quota{In: q.In, Out: q.Out})
		t.row(name(q.Entity.User), name(q.Entity.ID), l[0], l[1], l[2], l[3])
	}
}
