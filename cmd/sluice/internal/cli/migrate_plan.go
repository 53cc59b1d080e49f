package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/gateway/quota"
	"sluice/geo/migrate"
)

func (m *migration) planCommand() *cobra.Command {
	var r migrate.Request
	return m.withAccess(m.verb("plan", "List what would be copied and what would not, and change nothing", func(ctx context.Context, a admin) (report, error) {
		for i := range r.Users {
			r.Users[i].Credentials = nil
		}
		m.warnIfSecretsInTheClear(a, r)
		plan := &migrationPlan{}
		return plan, a.exchange(ctx, http.MethodPost, m.path+"/plan", r, plan)
	}), &r)
}

type migrationPlan migrate.Plan

func (p *migrationPlan) write(t table) {
	t.row("Source", fmt.Sprintf("cluster %s, %s", p.ClusterID, counted(p.Brokers, "broker")))
	section(t, p.Topics, func(topic migrate.PlannedTopic) []any {
		size := "unknown"
		if topic.Bytes != nil {
			size = map[bool]string{true: "about "}[topic.Estimated] + roughSize(*topic.Bytes)
		}
		var configs []string
		for _, name := range slices.Sorted(maps.Keys(topic.Configs)) {
			configs = append(configs, name+"="+topic.Configs[name])
		}
		return []any{topic.Topic, topic.Partitions, size, strings.Join(configs, " ")}
	}, "TOPIC", "PARTITIONS", "SIZE", "CONFIGS")
	section(t, p.Groups, func(g migrate.PlannedGroup) []any {
		return []any{g.Group, g.Partitions, map[bool]string{true: "yes", false: "no"}[g.Live]}
	}, "GROUP", "PARTITIONS", "MEMBERS")
	if len(p.ACLs) > 0 {
		t.heading("PRINCIPAL", "HOST", "PERMISSION", "OPERATION", "KIND", "NAME")
	}
	for _, r := range p.ACLs {
		t.row(r.Principal, r.Host, map[bool]string{true: "deny", false: "allow"}[r.Deny], r.Operation, r.Kind, r.Name+map[bool]string{true: " (prefix)"}[r.Prefixed])
	}
	section(t, p.Quotas, func(q quota.ClientQuota) []any {
		who := func(m quota.Match) string { return cmp.Or(m.Name, map[bool]string{true: "<default>"}[m.Default]) }
		rate := func(bytes int64) string { return map[bool]string{true: roughSize(bytes) + "/s"}[bytes > 0] }
		return []any{who(q.Entity.User), who(q.Entity.ID), rate(q.In.Bytes), rate(q.Out.Bytes)}
	}, "QUOTA OF USER", "CLIENT ID", "IN", "OUT")
	section(t, p.Users, func(name string) []any { return []any{name} }, "SCRAM USER")
	section(t, p.Subjects, func(s migrate.PlannedSubject) []any { return []any{s.Subject, s.Versions, s.Deleted} }, "SUBJECT", "VERSIONS", "DELETED")
	lines := map[bool][]string{}
	for _, problem := range p.Problems {
		lines[problem.Serious] = append(lines[problem.Serious], problem.String())
	}
	t.list("Notes", lines[false])
	t.list("Problems", lines[true])
	t.heading(fmt.Sprintf("Would copy %s in %s, with %s, %s, %s and %s: %s", roughSize(p.Bytes), counted(len(p.Topics), "topic"), counted(len(p.Groups), "group"),
		counted(len(p.ACLs), "ACL"), counted(len(p.Quotas), "quota"), counted(len(p.Subjects), "subject"), counted(len(lines[true]), "problem")))
}

// section writes nothing if there are no items.
func section[T any](t table, items []T, cells func(T) []any, heading ...any) {
	if len(items) > 0 {
		t.heading(heading...)
	}
	for _, item := range items {
		t.row(cells(item)...)
	}
}
