package kafkaproto

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
)

const (
	// maxSecurityChanges is Kafka's limit on the ACLs, users or quotas that one request changes.
	maxSecurityChanges = 10_000
	// maxACLFilters is lower, since each filter is held against every rule.
	maxACLFilters = 1000
)

// authorizeACLs lets a client see, or change, the rules of its namespace.
func (s *session) authorizeACLs(op auth.Operation) error {
	if !s.authority().Enforced() {
		return refuse(kerr.SecurityDisabled, "this cluster runs without --auth, so no ACL would have any effect")
	}
	return s.authorize(op, s.clusterResource())
}

func checkChanges(n, limit int, what string) error {
	if n > limit {
		return refuse(kerr.PolicyViolation, "one request may have %d %s, and this has %d", limit, what, n)
	}
	return nil
}

// latestACLs includes all that were made before the call, through any gateway.
func (s *session) latestACLs(ctx context.Context) ([]acl, error) {
	if err := s.authority().Sync(ctx); err != nil {
		return nil, err
	}
	return aclsOf(s.authority().Rules(s.namespace)), nil
}

// describeACLs serves DescribeAcls. Version 3 adds users as resources, which no rule here is about.
func (s *session) describeACLs(ctx context.Context, req *kmsg.DescribeACLsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DescribeACLsResponse)
	filter := aclFilter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, ResourcePatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, PermissionType: req.PermissionType,
	}
	var acls []acl
	err := cmp.Or(s.authorizeACLs(auth.Describe), filter.check())
	if err == nil {
		acls, err = s.latestACLs(ctx)
	}
	resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err)
	var last *kmsg.DescribeACLsResponseResource // the rules of one pattern come together
	for _, a := range acls {
		if !filter.matches(&a) {
			continue
		}
		if last == nil || last.ResourceType != a.resource || last.ResourceName != a.rule.Name || last.ResourcePatternType != a.pattern {
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{ResourceType: a.resource, ResourceName: a.rule.Name, ResourcePatternType: a.pattern})
			last = &resp.Resources[len(resp.Resources)-1]
		}
		last.ACLs = append(last.ACLs, kmsg.DescribeACLsResponseResourceACL{Principal: a.principal, Host: a.rule.Host, Operation: a.operation, PermissionType: a.permission})
	}
	return resp
}

// createACLs serves CreateAcls.
func (s *session) createACLs(ctx context.Context, req *kmsg.CreateACLsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	refusal := cmp.Or(s.authorizeACLs(auth.Alter), checkChanges(len(req.Creations), maxSecurityChanges, "ACLs"))
	errs, rules := make([]error, len(req.Creations)), []auth.Rule(nil)
	if refusal == nil {
		for i, c := range req.Creations {
			var r auth.Rule
			if r, errs[i] = ruleOf(c); errs[i] == nil {
				rules = append(rules, r)
			}
		}
		refusal = s.changeRules(ctx, kmsg.CreateACLs, nil, rules)
	}
	resp := req.ResponseKind().(*kmsg.CreateACLsResponse)
	for _, err := range errs {
		err = cmp.Or(err, refusal)
		resp.Results = append(resp.Results, kmsg.CreateACLsResponseResult{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
	}
	return resp
}

// deleteACLs serves DeleteAcls. An ACL that several filters match is listed under each.
func (s *session) deleteACLs(ctx context.Context, req *kmsg.DeleteACLsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	var acls []acl
	refusal := cmp.Or(s.authorizeACLs(auth.Alter), checkChanges(len(req.Filters), maxACLFilters, "filters"))
	if refusal == nil {
		acls, refusal = s.latestACLs(ctx)
	}
	resp := req.ResponseKind().(*kmsg.DeleteACLsResponse)
	resp.Results = make([]kmsg.DeleteACLsResponseResult, len(req.Filters))
	errs, rules := make([]error, len(req.Filters)), []auth.Rule(nil)
	for i := 0; i < len(req.Filters) && refusal == nil; i++ {
		filter, result := (*aclFilter)(&req.Filters[i]), &resp.Results[i]
		if errs[i] = filter.check(); errs[i] != nil {
			continue
		}
		for j := range acls {
			if a := &acls[j]; filter.matches(a) {
				rules = append(rules, a.rule)
				result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
					ResourceType: a.resource, ResourceName: a.rule.Name, ResourcePatternType: a.pattern,
					Principal: a.principal, Host: a.rule.Host, Operation: a.operation, PermissionType: a.permission,
				})
			}
		}
		refusal = checkChanges(len(rules), maxSecurityChanges, "matching ACLs")
	}
	if refusal == nil {
		refusal = s.changeRules(ctx, kmsg.DeleteACLs, rules, nil)
	}
	for i, err := range errs {
		if err = cmp.Or(err, refusal); err != nil {
			resp.Results[i] = kmsg.DeleteACLsResponseResult{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)}
		}
	}
	return resp
}

func (s *session) changeRules(ctx context.Context, key kmsg.Key, remove, add []auth.Rule) error {
	if len(remove)+len(add) == 0 {
		return nil
	}
	err := s.authority().ChangeRules(ctx, s.namespace, remove, add)
	for _, r := range append(remove, add...) {
		s.audit(key, err, "rule", r)
	}
	return err
}
