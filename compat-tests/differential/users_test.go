package differential

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const password = "a password for tests"

type (
	upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	deletion  = kmsg.AlterUserSCRAMCredentialsRequestDeletion
)

// credential is for SCRAM-SHA-256, which is mechanism 1, or for SCRAM-SHA-512.
func credential(user string, mechanism int8, iterations int32) upsertion {
	hash := sha512.New
	if mechanism == 1 {
		hash = sha256.New
	}
	salted, _ := pbkdf2.Key(hash, password, []byte("salt"), int(iterations), hash().Size()) // the length is in range
	return upsertion{Name: user, Mechanism: mechanism, Iterations: iterations, Salt: []byte("salt"), SaltedPassword: salted}
}

func setCredentials(credentials ...upsertion) *kmsg.AlterUserSCRAMCredentialsRequest {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: credentials}
}

func deleteCredential(user string, mechanism int8) *kmsg.AlterUserSCRAMCredentialsRequest {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []deletion{{Name: user, Mechanism: mechanism}}}
}

func describeUsers(names ...string) kmsg.Request {
	req := new(kmsg.DescribeUserSCRAMCredentialsRequest)
	for _, name := range names {
		req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
	}
	return req
}

func playSCRAMUsers(p *player) {
	a, b, none := p.name("a"), p.name("b"), p.name("missing")
	p.ask("new", setCredentials(credential(a, 1, 4096), credential(b, 2, 16384)))
	p.ask("second mechanism", setCredentials(credential(a, 2, 5000)))
	p.ask("all", describeUsers())
	p.ask("named", describeUsers(a, none))
	p.ask("twice", describeUsers(a, b, a))
	p.ask("too few iterations", setCredentials(credential(none, 1, 4095), credential(b, 1, 4096)))
	p.ask("too many iterations", setCredentials(credential(none, 1, 16385)))
	p.ask("unnamed", setCredentials(credential("", 1, 4096)))
	p.ask("unknown mechanism", setCredentials(credential(none, 0, 4096)))
	p.ask("twice", setCredentials(credential(none, 1, 4096), credential(none, 1, 4096)))
	p.ask("both mechanisms", setCredentials(credential(p.name("both"), 1, 4096), credential(p.name("both"), 2, 4096)))
	p.ask("set and delete", edited(deleteCredential(a, 1), func(r *kmsg.AlterUserSCRAMCredentialsRequest) { r.Upsertions = []upsertion{credential(a, 2, 4096)} }))
	p.ask("delete", deleteCredential(b, 1))
	p.ask("delete again", deleteCredential(b, 1))
	p.ask("delete the last", deleteCredential(b, 2))
	p.ask("delete missing", deleteCredential(none, 1))
	p.ask("delete unknown mechanism", deleteCredential(a, 9))
	p.ask("nothing", setCredentials())
	p.ask("changed", describeUsers(a, b, none))
	p.ask("unusable", setCredentials(upsertion{Name: p.name("short"), Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: []byte("short")}))
}

// alterQuota takes an entity as "type=name,type", where a bare type is its default, and changes as "key=value" or "key".
func alterQuota(entity string, changes ...string) *kmsg.AlterClientQuotasRequest {
	var entry kmsg.AlterClientQuotasRequestEntry
	for part := range strings.FieldsFuncSeq(entity, func(r rune) bool { return r == ',' }) {
		c := parseChange(part)
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: c.Name, Name: c.Value})
	}
	for _, change := range changes {
		key, value, set := strings.Cut(change, "=")
		op := kmsg.AlterClientQuotasRequestEntryOp{Key: key, Remove: !set}
		_, _ = fmt.Sscan(value, &op.Value) // a removal has none
		entry.Ops = append(entry.Ops, op)
	}
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
}

// describeQuotas takes "type=name", "type" for the default, or "type=*" for any.
func describeQuotas(strict bool, filter string) *kmsg.DescribeClientQuotasRequest {
	req := &kmsg.DescribeClientQuotasRequest{Strict: strict}
	for _, part := range alterQuota(filter).Entries[0].Entity {
		c := kmsg.DescribeClientQuotasRequestComponent{EntityType: part.Type, Match: part.Name}
		if part.Name == nil {
			c.MatchType = kmsg.QuotasMatchTypeDefault
		} else if *part.Name == "*" {
			c.MatchType, c.Match = kmsg.QuotasMatchTypeAny, nil
		}
		req.Components = append(req.Components, c)
	}
	return req
}

// playClientQuotas sets rates that are too high to slow the other scenarios down.
func playClientQuotas(p *player) {
	const in, out = "producer_byte_rate", "consumer_byte_rate"
	entities := []string{"user=a", "user=b", "user", "client-id=x", "client-id", "user=a,client-id=x", "user=a,client-id", "user,client-id=y", "user,client-id"}
	for i, entity := range entities {
		p.ask("set", alterQuota(entity, fmt.Sprint(in, "=", i+1, "e12")))
	}
	p.ask("second key", alterQuota("user=a", out+"=5e12"))
	p.ask("only validate", edited(alterQuota("user=c", in+"=1e12"), func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }))
	for _, changes := range []string{in + "=0", in + "=-1", in + "=1.5", in + "=1e30", "no.such=1", "no.such", out, in + "=1e12 " + in + "=2e12", out + "=1e12 no.such=1"} {
		p.ask(changes, alterQuota("user=b", strings.Fields(changes)...))
	}
	for _, entity := range []string{"", "other=a", "user=", "user=a,ip=127.0.0.9"} {
		p.ask("entity "+entity, alterQuota(entity, in+"=1e12"))
	}
	for _, filter := range []string{
		"", "user=a", "user=c", "user", "user=*", "client-id=x", "client-id", "user=a,client-id=*", "user=*,client-id",
		"ip=*", "other=a", "=a", "user=a,user=b", "user=a,ip=*",
	} {
		p.ask("filter "+filter, describeQuotas(false, filter))
		p.ask("strict filter "+filter, describeQuotas(true, filter))
	}
	for _, kind := range []kmsg.QuotasMatchType{kmsg.QuotasMatchTypeDefault, kmsg.QuotasMatchTypeAny, 9} {
		p.ask("a name too many", edited(describeQuotas(false, "user=a"), func(r *kmsg.DescribeClientQuotasRequest) { r.Components[0].MatchType = kind }))
	}
	p.ask("twice", edited(alterQuota("user=b", in+"=3e12"), func(r *kmsg.AlterClientQuotasRequest) { r.Entries = append(r.Entries, r.Entries[0]) }))
	for _, entity := range entities {
		p.ask("remove", alterQuota(entity, in, out))
	}
	p.ask("removed", describeQuotas(false, ""))
	for _, c := range [][2]string{{"user=a", "request_percentage=50"}, {"user=a", "controller_mutation_rate=5"}, {"ip=127.0.0.9", "connection_creation_rate=5"}} {
		p.ask("not enforced", edited(alterQuota(c[0], c[1]), func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }))
	}
}
