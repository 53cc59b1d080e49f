package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	acl       = kmsg.CreateACLsRequestCreation
	aclFilter = kmsg.DeleteACLsRequestFilter
)

var everyACL = aclFilter{
	ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
	Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
}

func createACLs(acls ...acl) kmsg.Request { return &kmsg.CreateACLsRequest{Creations: acls} }

func deleteACLs(filters ...aclFilter) kmsg.Request { return &kmsg.DeleteACLsRequest{Filters: filters} }

func describeACLs(f aclFilter) kmsg.Request {
	return &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

func oneOf[T any](p *player, choices ...T) T { return choices[p.rand.IntN(len(choices))] }

// randomACL is about the names a1, a2 and b1, and is more often than not for user on this host.
func (p *player) randomACL(user string) acl {
	a := acl{
		ResourceType: oneOf(p, kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeTopic,
			kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeTransactionalId, kmsg.ACLResourceTypeCluster),
		ResourceName:        oneOf(p, "*", p.name("a1"), p.name("a2"), p.name("b1"), p.name("a")),
		ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal:           "User:" + oneOf(p, user, user, user, user, "*", "*", p.name("other")),
		Host:                oneOf(p, "*", "*", "*", "127.0.0.1", "127.0.0.1", "127.0.0.2"),
		Operation: oneOf(p, kmsg.ACLOperationAll, kmsg.ACLOperationRead, kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationWrite,
			kmsg.ACLOperationCreate, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationClusterAction,
			kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationIdempotentWrite),
		PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	if p.rand.IntN(5) == 0 {
		a.PermissionType = kmsg.ACLPermissionTypeDeny
	}
	if a.ResourceType == kmsg.ACLResourceTypeCluster {
		a.ResourceName = "kafka-cluster"
	} else if p.rand.IntN(2) == 0 {
		a.ResourcePatternType, a.ResourceName = kmsg.ACLResourcePatternTypePrefixed, oneOf(p, p.name(""), p.name("a"), p.name("b"), p.name("a1"), "*")
	}
	return a
}

func (p *player) randomACLs(user string, n int) (acls []acl) {
	for range n {
		acls = append(acls, p.randomACL(user))
	}
	return acls
}

// randomFilter takes some of its parts from a random ACL.
func (p *player) randomFilter(user string) aclFilter {
	a, f := p.randomACL(user), everyACL
	f.ResourceType = oneOf(p, f.ResourceType, a.ResourceType)
	f.ResourceName = oneOf(p, nil, &a.ResourceName, &a.ResourceName)
	f.ResourcePatternType = oneOf(p, f.ResourcePatternType, a.ResourcePatternType, kmsg.ACLResourcePatternTypeMatch)
	f.Principal = oneOf(p, nil, nil, &a.Principal)
	f.Host = oneOf(p, nil, nil, &a.Host)
	f.Operation = oneOf(p, f.Operation, f.Operation, f.Operation, a.Operation)
	f.PermissionType = oneOf(p, f.PermissionType, f.PermissionType, a.PermissionType)
	return f
}

func playACLs(p *player) {
	user := p.name("user")
	acls := p.randomACLs(user, 60)
	p.ask("new", createACLs(acls...))
	p.ask("again", createACLs(acls[0], acls[0]))
	p.ask("nothing", createACLs())
	p.ask("all", describeACLs(everyACL))
	for range 40 {
		p.ask("random", describeACLs(p.randomFilter(user)))
	}
	for range 3 {
		p.ask("random", deleteACLs(p.randomFilter(user), p.randomFilter(user)))
		p.ask("left", describeACLs(everyACL))
	}
	p.ask("empty name", describeACLs(*edited(new(everyACL), func(f *aclFilter) { f.ResourceName = new("") })))
	p.ask("tokens", describeACLs(*edited(new(everyACL), func(f *aclFilter) { f.ResourceType = kmsg.ACLResourceTypeDelegationToken })))
	p.ask("unknown part", describeACLs(aclFilter{}))
	p.ask("unknown part", deleteACLs(aclFilter{}))
	p.ask("nothing", deleteACLs())
	p.ask("all", deleteACLs(everyACL, everyACL))

	for _, c := range []struct {
		name string
		edit func(*acl)
	}{
		{"empty name", func(a *acl) { a.ResourceName = "" }},
		{"another cluster", func(a *acl) { a.ResourceType = kmsg.ACLResourceTypeCluster }},
		{"no type of principal", func(a *acl) { a.Principal = user }},
		{"any resource", func(a *acl) { a.ResourceType = kmsg.ACLResourceTypeAny }},
		{"any operation", func(a *acl) { a.Operation = kmsg.ACLOperationAny }},
		{"any permission", func(a *acl) { a.PermissionType = kmsg.ACLPermissionTypeAny }},
		{"any pattern", func(a *acl) { a.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch }},
		{"unknown part", func(a *acl) { a.Operation = kmsg.ACLOperationUnknown }},
		{"network", func(a *acl) { a.Host = "127.0.0.0/8" }},
		{"idle token", func(a *acl) { a.ResourceType = kmsg.ACLResourceTypeDelegationToken }},
		{"idle operation", func(a *acl) { a.Operation = kmsg.ACLOperationCreateTokens }},
		{"idle principal", func(a *acl) { a.Principal = "Group:staff" }},
		{"idle host", func(a *acl) { a.Host = "localhost" }},
	} {
		a := acl{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: p.name("t"), ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: fmt.Sprint("User:", user), Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
		}
		p.ask(c.name, createACLs(*edited(&a, c.edit)))
	}
	p.prepare(deleteACLs(everyACL))
	p.settle()
}
