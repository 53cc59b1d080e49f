package registry

import (
	"bytes"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/metadata"
)

func topic(name string) auth.Resource {
	return auth.Topic(metadata.TopicName{Namespace: catalog.Default(), Name: name})
}

// addUser makes one at home in the default namespace, with some rights to one thing.
func (s site) addUser(name string, on auth.Resource, ops ...auth.Operation) site {
	gatewaytest.AddUser(s.t, s.gateway, name, catalog.Default())
	gatewaytest.Allow(s.t, s.gateway, name, on, ops...)
	return s.as(name)
}

// Who is let in follows from a route's method and path, never from the right that it declares.
func TestEveryRouteAsEveryKindOfCaller(t *testing.T) {
	s := start(t, gatewaytest.Enforce)
	s.register("orders-value", with(first), 1, 1)
	s.addUser("consumer", topic("orders"), auth.Read)
	s.addUser("producer", topic("orders"), auth.Write)
	s.addUser("remover", topic("orders"), auth.Delete)
	s.addUser("steward", topic("orders"), auth.AlterConfigs)
	s.addUser("neighbour", topic("other"), auth.All)
	s.addUser("operator", auth.Namespace(catalog.Default()), auth.AlterConfigs)
	gatewaytest.AddUser(t, s.gateway, "rival", gatewaytest.AddNamespace(t, s.gateway, "acme", "prod", "rival"))
	expected := []struct{ route, who string }{
		{`\w+ /(config|mode)`, "operator"},
		{`\w+ /(config|mode)/.*`, "steward"},
		{`DELETE .*`, "remover"},
		{`POST /subjects/{subject}/versions`, "producer"},
		{`(GET|POST) .*{(subject|id)}.*`, "consumer producer remover"},
		{`GET .*`, "consumer producer remover neighbour"},
	}
	for _, route := range routes() {
		allowed := expected[slices.IndexFunc(expected, func(e struct{ route, who string }) bool {
			return regexp.MustCompile("^" + e.route + "$").MatchString(route.pattern)
		})].who
		fill := func(subject, id string) string {
			return strings.NewReplacer(" ", " "+Base+"/public/default", "{subject}", subject, "{id}", id, "{version}", "1", "{", "", "}", "").Replace(route.pattern)
		}
		request, body := fill("orders-value", "1"), with(broken) // a change that is let through fails for another reason
		if strings.HasPrefix(request, "DELETE") {
			request += "?permanent=true"
		}
		s.as("stranger").refused(request, body, 40101, "authentication failed")
		for _, who := range []string{"consumer", "producer", "remover", "steward", "neighbour", "operator", "rival", auth.AdminName} {
			status, reply := s.as(who).send(request, body)
			refused := status == 403 || strings.Contains(reply, "may describe")
			if want := who != auth.AdminName && !strings.Contains(allowed, who); refused != want || status == 401 || status >= 500 {
				t.Errorf("%s as %s: want refused %v, got %d %s", route.pattern, who, want, status, reply)
			}
			if who != "neighbour" && who != "rival" {
				continue
			}
			_, absent := s.as(who).send(fill("absent-value", "9"), body)
			if strings.NewReplacer("orders", "absent", "id 1", "id 9").Replace(reply) != absent || status == 200 && strings.Contains(strings.ToLower(reply), "order") {
				t.Errorf("%s tells %s what exists: %s and %s", route.pattern, who, reply, absent)
			}
		}
	}
}

func TestHomeIsTheNamespaceAtTheRoots(t *testing.T) {
	s := start(t, gatewaytest.Enforce)
	gatewaytest.AddUser(t, s.gateway, "ann", gatewaytest.AddNamespace(t, s.gateway, "acme", "prod", "ann"))
	s.as("ann").register("hers", with(first), 1, 1)
	s.ok("GET /subjects", "", `[]`)
	s.ok("GET "+Base+"/acme/prod/subjects", "", `["hers"]`)
}

func TestWhatAVisibleSchemaRefersToIsVisibleAndNoMore(t *testing.T) {
	s := start(t, gatewaytest.Enforce)
	unit, money := with(record("Unit")), with(record("Money", "unit:Unit"), refersTo("Unit", "unit", 1))
	laterMoney := with(record("Money", "unit:Unit", "n:int=0"), refersTo("Unit", "unit", 1))
	s.register("unit", unit, 1, 1)
	s.register("money", money, 2, 1)
	s.register("money", laterMoney, 3, 2)
	s.register("orders-value", with(record("Order", "m:Money"), refersTo("Money", "money", 1)), 4, 1)
	s.register("secret-value", with(record("Secret", "o:Order"), refersTo("Order", "orders-value", 1)), 5, 1)
	s.register("twin-value", with(record("Order", "m:Money"), refersTo("Money", "money", 1)), 4, 1)

	p := s.addUser("producer", topic("orders"), auth.Write)
	p.ok("GET /subjects", "", `["orders-value"]`)
	p.ok("GET /schemas/ids/4/subjects", "", `["orders-value"]`)
	p.ok("GET /subjects/orders-value/versions/1/referencedby", "", `[]`)
	p.ok("GET /subjects/money/versions/1", "", `{...}`)
	p.ok("GET /subjects/unit/versions/1", "", `{...}`)
	p.ok("GET /schemas/ids/1", "", `{...}`)
	p.refused("GET /schemas/ids/3", "", 40403, "id 3")
	for _, path := range []string{"money/versions/2", "money/versions/3", "money/versions/latest", "money/versions"} {
		p.refused("GET /subjects/"+path, "", 40301, "money")
	}
	p.register("money", money, 2, 1)
	p.ok("POST /subjects/money", money, `{...}`)
	for _, body := range []string{laterMoney, with(record("Money"))} {
		p.refused("POST /subjects/money", body, 40301, "describe")
		p.refused("POST /subjects/money/versions", body, 40301, "write")
	}
	next := record("Order", "m:Money", "n:int=0")
	for _, route := range []string{"/subjects/orders-value", "/subjects/orders-value/versions", "/compatibility/subjects/orders-value/versions"} {
		for _, version := range []int{2, 3, -1} {
			p.refused("POST "+route, with(next, refersTo("Money", "money", version)), 40301, "money")
		}
	}
	p.register("orders-value", with(next, refersTo("Money", "money", 1)), 6, 2)

	s.must(s.gateway.Auth().ChangeRules(t.Context(), catalog.Default(), nil, []auth.Rule{
		{Principal: "producer", Host: auth.Anyone, Operation: auth.All, Deny: true, Kind: auth.TopicKind, Name: "unit"},
	}))
	p.refused("GET /subjects/unit/versions/1", "", 40301, "unit")
}

type auditLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *auditLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func TestChangesAndRefusalsAreAudited(t *testing.T) {
	var log auditLog
	s := start(t, func(cfg *gateway.Config) {
		gatewaytest.Enforce(cfg)
		cfg.Auth.Audit = slog.New(slog.NewTextHandler(&log, nil))
	})
	p := s.addUser("producer", topic("orders"), auth.Write, auth.AlterConfigs)
	p.register("orders-value", with(first), 1, 1)
	p.register("orders-value", with(first), 1, 1)
	p.ok("PUT /mode/orders-key", `{"mode":"IMPORT"}`, `...`)
	p.refused("POST /subjects/orders-key/versions", with(second, `"id":2147483647`), 40301, "alter-configs namespace")
	s.ok("DELETE /subjects/orders-value", "", `[1]`)

	log.mu.Lock()
	defer log.mu.Unlock()
	for pattern, want := range map[string]int{
		`msg=change principal=producer .*"POST /subjects/orders-value/versions".* namespace=public/default id=1 version=1`: 1,
		`msg=change principal=producer .*"PUT /mode/orders-key".* mode=IMPORT`:                                             1,
		`msg=change principal=admin .*"DELETE /subjects/orders-value"`:                                                     1,
		`msg=refused principal=producer .*alter-configs`:                                                                   1,
		`Order|orders-key/versions`: 0,
	} {
		if got := len(regexp.MustCompile(pattern).FindAllString(log.text.String(), -1)); got != want {
			t.Errorf("%d lines match %s, want %d, in:\n%s", got, pattern, want, &log.text)
		}
	}
}
