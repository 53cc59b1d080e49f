package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/quota"
)

// maxCopiedQuotas is the most that a namespace may have.
const maxCopiedQuotas = 10_000

// rates are an entity's limits on bytes in and bytes out, which are all that Kafka and Sluice share. Zero is none.
type rates [2]int64

func ratesOf(q quota.ClientQuota) rates { return rates{q.In.Bytes, q.Out.Bytes} }

func entityName(e quota.Entity) string {
	var parts []string
	for i, m := range []quota.Match{e.User, e.ID} {
		if m != (quota.Match{}) {
			parts = append(parts, [...]string{"user ", "client-id "}[i]+cmp.Or(m.Name, "<default>"))
		}
	}
	return "quota of " + strings.Join(parts, ", ")
}

// quotasOf translates a source's.
func (s *Service) quotasOf(entries []kmsg.DescribeClientQuotasResponseEntry) (quotas []quota.ClientQuota, left problems) {
	for _, entry := range entries {
		q, refusals := s.frontend.Quota(entry)
		if ratesOf(q) != (rates{}) {
			quotas = append(quotas, q)
		}
		var parts []string
		for _, part := range entry.Entity {
			parts = append(parts, part.Type+" "+*cmp.Or(part.Name, new("<default>")))
		}
		for _, err := range refusals {
			left.add(false, "quota of "+strings.Join(parts, ", "), err.Error(), "limit its bytes instead, or the namespace as a whole with `sluice quotas`")
		}
	}
	return quotas, left
}

// merged takes the source's rates, but for those that were set here. It also returns those that are then copies.
func merged(there, here rates, copied [2][]int64) (next rates, copies [2][]int64) {
	for i := range next {
		if here[i] != 0 && !slices.Contains(copied[i], here[i]) {
			next[i] = here[i]
		} else if next[i] = there[i]; next[i] != 0 {
			copies[i] = []int64{next[i]}
		}
	}
	return next, copies
}

// keptApart adds a problem for each of the source's rates that one of ours stands in the way of.
func (p *problems) keptApart(e quota.Entity, there, here rates) {
	for i, key := range [...]string{"producer_byte_rate", "consumer_byte_rate"} {
		if there[i] != 0 && there[i] != here[i] {
			p.add(true, entityName(e), fmt.Sprintf("%s is %d at the source, and was set to %d here", key, there[i], here[i]), "remove it here, and the source's follows")
		}
	}
}

func byEntity(quotas []quota.ClientQuota) map[quota.Entity]rates {
	all := make(map[quota.Entity]rates, len(quotas))
	for _, q := range quotas {
		all[q.Entity] = ratesOf(q)
	}
	return all
}

func (l *link) followQuotas(ctx context.Context) (o outcome) {
	own := l.cfg.Gateway.Quotas()
	entries, err := l.source.Quotas(ctx)
	if err == nil {
		err = l.freshView(ctx, own.Sync)
	}
	if err != nil {
		return outcome{err: err}
	}
	quotas, left := l.quotasOf(entries)
	if o = (outcome{count: len(quotas), left: left}); len(quotas) > maxCopiedQuotas {
		o.err = fmt.Errorf("none of the source's %d quotas follows: %w of %d for a namespace", len(quotas), auth.ErrLimit, maxCopiedQuotas)
		return o
	}
	there, here, before := byEntity(quotas), byEntity(own.ClientQuotas(l.ns)), map[quota.Entity][2][]int64{}
	for _, c := range l.remembered(quotaKeys) {
		before[c.Entity] = c.Rates
		if _, stays := there[c.Entity]; !stays {
			there[c.Entity] = rates{}
		}
	}
	var changed []quota.Entity
	during, after, forget, run := map[string]copied{}, map[string]copied{}, []string(nil), l.migration().StartedMs
	for e := range there {
		next, copies := merged(there[e], here[e], before[e])
		if o.apart.keptApart(e, there[e], next); next == here[e] && slices.Equal(copies[0], before[e][0]) && slices.Equal(copies[1], before[e][1]) {
			continue
		}
		key, both := l.copyKey(quotaKeys, e), copies
		for i := range both {
			if slices.Contains(before[e][i], here[e][i]) {
				both[i] = append(slices.Clone(both[i]), here[e][i])
			}
		}
		changed, during[key] = append(changed, e), copied{Run: run, Entity: e, Rates: both}
		if len(copies[0])+len(copies[1]) == 0 {
			forget = append(forget, key)
		} else {
			after[key] = copied{Run: run, Entity: e, Rates: copies}
		}
	}
	if err = l.remember(ctx, nil, during); err == nil {
		err = each(changed, func(e quota.Entity) error {
			return own.EditClientQuota(ctx, l.ns, e, func(q *quota.ClientQuota) error {
				next, _ := merged(there[e], ratesOf(*q), before[e])
				q.In.Bytes, q.Out.Bytes = next[0], next[1]
				return nil
			})
		})
	}
	if err == nil {
		err = l.remember(ctx, forget, after)
	}
	if err != nil {
		o.err = fmt.Errorf("copying the source's quotas: %w", err)
	}
	return o
}
