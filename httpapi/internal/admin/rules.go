package admin

import (
	"cmp"
	"context"
	"fmt"

	"sluice/gateway/auth"
)

// The rights are those of Kafka's calls that describe and change ACLs.
func ruleRoutes() []route {
	type r = request
	show, change := onNamespace(auth.Describe), onNamespace(auth.Alter)
	return []route{
		fresh("GET", ours(namespacePath)+"/rules", show, (*r).listRules),
		fresh("POST", ours(namespacePath)+"/rules", change, (*r).postRules),

		fresh("GET", namespacePath+"/permissions", show, (*r).getNamespacePermissions),
		fresh("POST", namespacePath+"/permissions/{role}", change, (*r).grantOnNamespace),
		fresh("DELETE", namespacePath+"/permissions/{role}", change, (*r).revokeOnNamespace),
		fresh("GET", namespacePath+"/permissions/subscription", show, (*r).getSubscriptionPermissions),
		fresh("POST", namespacePath+"/permissions/subscription/{subscription}", change, (*r).grantOnSubscription),
		fresh("DELETE", namespacePath+"/permissions/{subscription}/{role}", change, (*r).revokeOnSubscription),
		fresh("GET", topicPath+"/permissions", show, (*r).getTopicPermissions),
		fresh("POST", topicPath+"/permissions/{role}", change, (*r).grantOnTopic),
		fresh("DELETE", topicPath+"/permissions/{role}", change, (*r).revokeOnTopic),
	}
}

// RuleChange removes some of a namespace's rules, and adds others.
type RuleChange struct {
	Remove []auth.Rule `json:"remove,omitempty"`
	Add    []auth.Rule `json:"add,omitempty"`
}

// RulesChanged counts the rules of a RuleChange that were there to remove, and not there to add.
type RulesChanged struct {
	Removed int `json:"removed"`
	Added   int `json:"added"`
}

func (r *request) rules() ([]auth.Rule, error) {
	ns, err := r.namespace()
	return r.auth.Rules(ns.Name), err
}

func (r *request) listRules(context.Context) (any, error) {
	rules, err := r.rules()
	return list(rules), err
}

func (r *request) postRules(ctx context.Context) (any, error) {
	var c RuleChange
	if err := decodeStrictly(r.body, &c); err != nil {
		return nil, err
	}
	for _, rules := range [][]auth.Rule{c.Remove, c.Add} {
		for i := range rules {
			rule := &rules[i]
			if rule.Host = cmp.Or(rule.Host, auth.Anyone); rule.Kind == auth.NamespaceKind {
				rule.Name = cmp.Or(rule.Name, auth.NamespaceName)
			}
			if err := rule.Check(); err != nil {
				return nil, err
			}
		}
	}
	return r.changeRules(ctx, c.Remove, c.Add)
}

// changeRules keeps a rule that is in both lists.
func (r *request) changeRules(ctx context.Context, remove, add []auth.Rule) (RulesChanged, error) {
	stored, err := r.rules()
	if err != nil {
		return RulesChanged{}, err
	}
	before, after := setOf(stored), setOf(add)
	var removed, added []string
	var gone []auth.Rule
	for rule := range setOf(remove) {
		if before[rule] && !after[rule] {
			gone, removed = append(gone, rule), append(removed, describeRule(rule))
		}
	}
	for rule := range after {
		if !before[rule] {
			added = append(added, describeRule(rule))
		}
	}
	if err := r.auth.ChangeRules(ctx, r.namespaceName(), gone, add); err != nil {
		return RulesChanged{}, err
	}
	r.audited = []any{"removed", removed, "added", added}
	return RulesChanged{len(removed), len(added)}, nil
}

func setOf(rules []auth.Rule) map[auth.Rule]bool {
	set := make(map[auth.Rule]bool, len(rules))
	for _, rule := range rules {
		set[rule] = true
	}
	return set
}

func describeRule(r auth.Rule) string {
	verb, pattern := "allow", ""
	if r.Deny {
		verb = "deny"
	}
	if r.Prefixed {
		pattern = " prefixed"
	}
	return fmt.Sprintf("%s %q from %s to %s %s%s %q", verb, r.Principal, r.Host, r.Operation, r.Kind, pattern, r.Name)
}
