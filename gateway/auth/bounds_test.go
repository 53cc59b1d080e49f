package auth

import (
	"fmt"
	"testing"
	"time"

	"sluice/metadata"
)

// Every tenant's decisions queue behind a change of rules, and that behind this reader.
func TestAllowsSomeDoesNotMultiplyRulesByPatterns(t *testing.T) {
	t.Parallel()
	ns := metadata.Namespace{Tenant: "acme", Name: "prod"}
	var items []metadata.Item[Rule]
	add := func(principal, name string, deny bool) {
		r := Rule{Principal: principal, Host: Anyone, Operation: Write, Deny: deny, Kind: TopicKind, Name: name}
		items = append(items, metadata.Item[Rule]{Key: ns.String() + "/", Value: r})
	}
	add("alice", Anyone, true)
	for i := range maxRulesPerNamespace / 2 {
		add("alice", fmt.Sprint("topic-", i), false)
		add(fmt.Sprint("user-", i), Anyone, false)
	}
	var x ruleIndex
	began := time.Now()
	x.apply(nil, items)
	indexing := time.Since(began)

	began = time.Now()
	if x.allowsSome(&Principal{Name: "alice"}, Write, TopicKind, ns, 0) {
		t.Error("a denial of every topic leaves some allowed")
	}
	if took := time.Since(began); took > time.Second+10*indexing {
		t.Errorf("one decision took %v, and indexing all the rules %v", took, indexing)
	}
}
