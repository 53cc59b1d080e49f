package migrate

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// lacks reads a field of AuthorizedOperations, which is negative if the broker does not say.
func lacks(granted int32, op kmsg.ACLOperation) bool { return granted >= 0 && granted&(1<<op) == 0 }

// rights asks about every topic, since naming one can create it.
func (p *planner) rights(ctx context.Context) (found problems) {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation, req.IncludeTopicAuthorizedOperations = false, true
	resp, err := req.RequestWith(ctx, p.from)
	if err != nil {
		return unread("the rights of the source's login", err, "Describe on the topics")
	}
	for _, need := range []struct {
		op      kmsg.ACLOperation
		without string
	}{
		{kmsg.ACLOperationRead, "its records cannot be copied"},
		{kmsg.ACLOperationDescribeConfigs, "it cannot be made here"},
		{kmsg.ACLOperationWrite, "producers cannot move before the promotion, and there is no rollback after it"},
	} {
		for _, t := range resp.Topics {
			if t.Topic != nil && t.ErrorCode == 0 && anyNamed(p.in.moving, *t.Topic, false) && lacks(t.AuthorizedOperations, need.op) {
				found.add(true, "topic "+*t.Topic, fmt.Sprintf("the source's login may not %v it, so %s", need.op, need.without), "give it that right")
			}
		}
	}
	return found
}

// brokers reads one broker's settings. Kafka hides the values of its authorizer's, and shows that they are set.
func (p *planner) brokers(ctx context.Context) (found problems) {
	const about, right = "the brokers' settings", "DescribeConfigs on the cluster"
	cluster, err := p.from.Admin().BrokerMetadata(ctx)
	if err != nil || len(cluster.Brokers) == 0 {
		return unread(about, err, right)
	}
	resp, err := (&kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: strconv.Itoa(int(cluster.Brokers[0].NodeID))},
	}}).RequestWith(ctx, p.from)
	if err != nil {
		return unread(about, err, right)
	}
	for _, r := range resp.Resources {
		found.join(unread(about, kerr.ErrorForCode(r.ErrorCode), right))
		for _, c := range r.Configs {
			found.join(judgeSetting(c.Name, *cmp.Or(c.Value, new("(hidden)")), c.Source != kmsg.ConfigSourceDefaultConfig))
		}
	}
	return found
}

func judgeSetting(name, value string, set bool) (found problems) {
	about := "broker setting " + name + "=" + value
	switch {
	case !set:
	case name == "super.users":
		found.add(true, about, "those users are above the ACLs there, and have only what rules give them here", "give them rights with `sluice acls`")
	case name == "allow.everyone.if.no.acl.found" && value != "false":
		found.add(true, about, "if true, it opens what has no ACL, and here what no rule allows is refused", "add ACLs at the source for all that clients use, and they follow")
	case name == "ssl.principal.mapping.rules" && value != "DEFAULT",
		name == "principal.builder.class" && value != "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder":
		found.add(true, about, "here a certificate's principal is its common name or its whole subject", "check that the ACLs name the principals as they will be here")
	}
	return found
}

func (p *planner) tokens(ctx context.Context) (found problems) {
	resp, err := kmsg.NewPtrDescribeDelegationTokenRequest().RequestWith(ctx, p.from)
	if err != nil { // a source that has none refuses in several ways
		return nil
	}
	for _, t := range resp.TokenDetails {
		found.add(true, "delegation token "+t.TokenID+" of "+t.PrincipalName, "Sluice has no delegation tokens", "give its clients a password, or a token from `sluice users`")
	}
	return found
}
