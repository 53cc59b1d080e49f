package kafkaproto

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/quota"
)

// Kafka's names for the parts of an entity, and for its quotas.
const (
	userEntity   = "user"
	clientEntity = "client-id"
	ipEntity     = "ip"

	producerRate = "producer_byte_rate"
	consumerRate = "consumer_byte_rate"
)

// partOf is nil for a type that no entity here has.
func partOf(e *quota.Entity, entityType string) *quota.Match {
	switch entityType {
	case userEntity:
		return &e.User
	case clientEntity:
		return &e.ID
	}
	return nil
}

// rateOf is nil for a quota that is not enforced.
func rateOf(q *quota.ClientQuota, key string) *int64 {
	switch key {
	case producerRate:
		return &q.In.Bytes
	case consumerRate:
		return &q.Out.Bytes
	}
	return nil
}

// describeClientQuotas serves DescribeClientQuotas. Limits on messages, which Kafka lacks, are not shown.
func (s *session) describeClientQuotas(ctx context.Context, req *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp, quotas := req.ResponseKind().(*kmsg.DescribeClientQuotasResponse), s.server.gateway.Quotas()
	err := cmp.Or(s.authorize(auth.DescribeConfigs, s.clusterResource()), checkQuotaFilter(req.Components))
	if err == nil {
		err = quotas.Sync(ctx)
	}
	if resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err); err != nil {
		return resp
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{} // null is for an error
	for _, q := range quotas.ClientQuotas(s.namespace) {
		if entry := describeQuota(q); len(entry.Values) > 0 && quotaMatches(req, entry.Entity) {
			resp.Entries = append(resp.Entries, entry)
		}
	}
	return resp
}

func describeQuota(q quota.ClientQuota) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for _, entityType := range []string{userEntity, clientEntity} {
		if part := partOf(&q.Entity, entityType); part.Default {
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType})
		} else if part.Name != "" {
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType, Name: &part.Name})
		}
	}
	for _, key := range []string{producerRate, consumerRate} {
		if rate := *rateOf(&q, key); rate > 0 {
			entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: float64(rate)})
		}
	}
	return entry
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	seen := map[string]bool{}
	for _, c := range components {
		switch {
		case c.EntityType == "" || seen[c.EntityType]:
			return refuse(kerr.InvalidRequest, "each part of a filter has an entity type of its own")
		case c.EntityType != userEntity && c.EntityType != clientEntity && c.EntityType != ipEntity:
			return refuse(kerr.UnsupportedVersion, "%.64q is not a type of entity", c.EntityType)
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny:
			return refuse(kerr.InvalidRequest, "%d is not a type of match", c.MatchType)
		case (c.MatchType == kmsg.QuotasMatchTypeExact) != (c.Match != nil):
			return refuse(kerr.InvalidRequest, "an exact match has a name, and no other does")
		}
		seen[c.EntityType] = true
	}
	if seen[ipEntity] && len(seen) > 1 {
		return refuse(kerr.InvalidRequest, "a filter for addresses cannot also be for users or client ids")
	}
	return nil
}

func quotaMatches(req *kmsg.DescribeClientQuotasRequest, entity []kmsg.DescribeClientQuotasResponseEntryEntity) bool {
	for _, c := range req.Components {
		if !slices.ContainsFunc(entity, func(part kmsg.DescribeClientQuotasResponseEntryEntity) bool {
			same := part.Name == nil && c.Match == nil || part.Name != nil && c.Match != nil && *part.Name == *c.Match
			return part.Type == c.EntityType && (same || c.MatchType == kmsg.QuotasMatchTypeAny)
		}) {
			return false
		}
	}
	return !req.Strict || len(entity) == len(req.Components)
}

// alterClientQuotas serves AlterClientQuotas. Each entity changes as a whole or not at all.
func (s *session) alterClientQuotas(ctx context.Context, req *kmsg.AlterClientQuotasRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	refusal := cmp.Or(s.authorize(auth.AlterConfigs, s.clusterResource()), checkChanges(len(req.Entries), maxSecurityChanges, "entities"))
	named := map[quota.Entity]int{}
	for _, entry := range req.Entries {
		if e, err := entityOf(entry.Entity); err == nil {
			named[e]++
		}
	}
	resp := req.ResponseKind().(*kmsg.AlterClientQuotasResponse)
	for _, entry := range req.Entries {
		e, err := entityOf(entry.Entity)
		if err = cmp.Or(refusal, err); err == nil {
			switch times := named[e]; {
			case times == 0:
				continue // it has had its answer
			case times > 1:
				err = refuse(kerr.InvalidRequest, "the request names an entity twice")
				delete(named, e)
			default:
				err = s.alterClientQuota(ctx, e, entry.Ops, req.ValidateOnly)
			}
		}
		result := kmsg.AlterClientQuotasResponseEntry{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)}
		for _, part := range entry.Entity {
			result.Entity = append(result.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
		resp.Entries = append(resp.Entries, result)
	}
	return resp
}

func entityOf(parts []kmsg.AlterClientQuotasRequestEntryEntity) (e quota.Entity, err error) {
	for _, given := range parts {
		switch part := partOf(&e, given.Type); {
		case part == nil:
			return e, refuse(kerr.InvalidRequest, "a quota is for a %s, a %s or both; Sluice has none for %.64q", userEntity, clientEntity, given.Type)
		case *part != quota.Match{}:
			return e, refuse(kerr.InvalidRequest, "an entity has one %s", given.Type)
		case given.Name == nil:
			part.Default = true
		case *given.Name == "":
			return e, refuse(kerr.InvalidRequest, "a quota's %s cannot be empty", given.Type)
		default:
			part.Name = *given.Name
		}
	}
	return e, nil
}

func (s *session) alterClientQuota(ctx context.Context, e quota.Entity, ops []kmsg.AlterClientQuotasRequestEntryOp, onlyValidate bool) error {
	edit := func(q *quota.ClientQuota) error { return applyQuotaOps(q, ops) }
	trial := quota.ClientQuota{Entity: e}
	if err := edit(&trial); err != nil {
		return err
	}
	if err := trial.Check(); err != nil {
		return refuse(kerr.InvalidRequest, "%v", err)
	}
	u, err := s.authority().User(s.principal.Load(), e.User.Name)
	if sets := trial != (quota.ClientQuota{Entity: e}); sets && err == nil && u.Home != s.namespace {
		return refuse(kerr.InvalidRequest, "%q is at home in %s, where a quota of %s would not reach it; use `sluice quotas`", u.Name, u.Home, s.namespace)
	}
	if onlyValidate {
		return nil
	}
	err = s.server.gateway.Quotas().EditClientQuota(ctx, s.namespace, e, edit)
	var changes []string
	for _, op := range ops {
		if rate := rateOf(&trial, op.Key); rate != nil {
			changes = append(changes, fmt.Sprintf("%s=%d", op.Key, *rate))
		}
	}
	s.audit(kmsg.AlterClientQuotas, err, "entity", e, "changes", changes)
	return err
}

func applyQuotaOps(q *quota.ClientQuota, ops []kmsg.AlterClientQuotasRequestEntryOp) error {
	seen := map[string]bool{}
	for _, op := range ops {
		switch rate := rateOf(q, op.Key); {
		case seen[op.Key]:
			return refuse(kerr.InvalidRequest, "%.64q is changed twice", op.Key)
		case op.Remove && rate == nil: // it is not set
		case op.Remove:
			*rate = 0
		case rate == nil:
			return refuse(kerr.InvalidRequest, "Sluice enforces %s and %s, and no quota named %.64q", producerRate, consumerRate, op.Key)
		case op.Value < 1 || op.Value > math.MaxInt64 || op.Value != math.Trunc(op.Value):
			return refuse(kerr.InvalidRequest, "%s is a whole number above 0, not %v", op.Key, op.Value)
		case op.Value == math.MaxInt64: // which a float rounds up
			*rate = math.MaxInt64
		default:
			*rate = int64(op.Value)
		}
		seen[op.Key] = true
	}
	return nil
}
