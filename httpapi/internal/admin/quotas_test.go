package admin

import (
	"context"
	"encoding/base64"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/gateway/gatewaytest"
	"sluice/metadata"
)

func TestLimitsAmongTheWholePoliciesReachTheCore(t *testing.T) {
	n := start(t)
	this := `{"` + n.gateway.Cluster().Name + `":`
	whole := `{
		"max_producers_per_topic": 1, "max_consumers_per_topic": 2, "max_consumers_per_subscription": 3, "max_subscriptions_per_topic": 4,
		"max_topics_per_namespace": 1, "subscription_expiration_time_minutes": 5, "subscription_types_enabled": ["Key_Shared", "Shared"],
		"encryption_required": true, "subscription_auth_mode": "Prefix", "resource_group_name": "gold",
		"delayed_delivery_policies": {"active": false, "tickTime": 6, "maxDeliveryDelayInMillis": 7},
		"persistence": {"bookkeeperEnsemble": 1, "bookkeeperWriteQuorum": 1, "bookkeeperAckQuorum": 1, "managedLedgerMaxMarkDeleteRate": 0.5},
		"clusterSubscribeRate": ` + this + `{"subscribeThrottlingRatePerConsumer": 8, "ratePeriodInSecond": 9}},
		"publishMaxMessageRate": ` + this + `{"publishThrottlingRateInMsg": 10, "publishThrottlingRateInByte": -1}},
		"topicDispatchRate": ` + this + `{"dispatchThrottlingRateInByte": 11, "ratePeriodInSecond": 12}},
		"subscriptionDispatchRate": ` + this + `{"dispatchThrottlingRateInMsg": 13, "relativeToPublishRate": true}}}`
	n.run(
		step{"PUT namespaces/public/a", whole, 412, "no such resource group"},
		step{"PUT resourcegroups/gold", `{"publishRateInMsgs":5,"dispatchRateInBytes":6}`, 204, ""},
		step{"PUT resourcegroups/gold", `{"publishRateInMsgs":null,"publishRateInBytes":7,"dispatchRateInBytes":-1}`, 204, ""},
		step{"GET resourcegroups/gold", "", 200, `{"publishRateInMsgs":5,"publishRateInBytes":7,"dispatchRateInMsgs":-1,"dispatchRateInBytes":-1}`},
		step{"PUT namespaces/public/a", whole, 204, ""},
		step{"GET namespaces/public/a", "", 200, whole},
		step{"DELETE resourcegroups/gold", "", 412, "in use"},
		step{"PUT persistent/public/a/one", "", 204, ""},
		step{"PUT persistent/public/a/two", "", 412, "may have 1 topics"},
		step{"GET /api/v1/namespaces/public/a/quota", "", 200, `{"quota":{"topics":1},"usage":{"topics":1,"producers":null}}`},

		step{"PUT namespaces/public/b", `{"topicDispatchRate":{"west":{"dispatchThrottlingRateInMsg":1}}}`, 412, "west"},
		step{"POST " + public + "/subscriptionTypesEnabled", `["Any"]`, 412, "Key_Shared"},
		step{"POST " + public + "/delayedDelivery", `{"tickTime":1}`, 412, "needs active"},
		step{"POST " + public + "/dispatchRate", `{"dispatchThrottlingRateInMsg":1,"ratePeriodInSecond":-1}`, 412, "period"},
		step{"POST " + public + "/inactiveTopicPolicies", `{"deleteWhileInactive":true}`, 412, "never deletes"},
		step{"POST " + public + "/inactiveTopicPolicies", `{"deleteWhileInactive":false,"maxInactiveDurationSeconds":60}`, 204, ""},
		step{"POST " + public + "/persistence", `{"bookkeeperEnsemble":1,"bookkeeperWriteQuorum":2,"bookkeeperAckQuorum":1}`, 412, "ensemble >= write"},
		step{"POST " + public + "/persistence", `{"bookkeeperEnsemble":2,"bookkeeperWriteQuorum":2,"bookkeeperAckQuorum":1}`, 412, "needs 2 bookies"},
		step{"GET " + public + "/persistence?applied=true", "", 200, `{"bookkeeperEnsemble":1}`},
		step{"POST /api/v1/tenants/public/quota", `{"storageBytes":-1}`, 412, "negative"},
		step{"POST /api/v1/tenants/public/quota", `{"in":{"byts":1}}`, 412, "byts"},
	)
	want := n.gateway.Catalog().Inherited(catalog.Default())
	want.Clients = catalog.Clients{
		MaxProducers: 1, MaxConsumers: 2, MaxConsumersPerSubscription: 3, MaxSubscriptions: 4, SubscriptionExpiry: 5 * time.Minute,
		Types: metadata.SubscriptionTypes{Shared: true, KeyShared: true}, Delay: metadata.DelayedDelivery{Off: true, TickMs: 6, MaxDelayMs: 7},
		SubscribeRate: metadata.SubscribeRate{Count: 8, Seconds: 9},
	}
	want.Rates = metadata.Rates{In: metadata.Rate{Messages: 10}, Out: metadata.Rate{Bytes: 11, Seconds: 12}, Subscription: metadata.Rate{Messages: 13, Relative: true}}
	want.EncryptionRequired, want.Persistence = true, metadata.Persistence{Quorum: n.gateway.Quorum(), SaveRate: 0.5}
	if got := n.gateway.Catalog().Inherited(metadata.Namespace{Tenant: "public", Name: "a"}); got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestLimitsCannotBeLiftedByThoseTheyBind(t *testing.T) {
	t.Parallel()
	g := gatewaytest.New(t).Start(t, func(cfg *gateway.Config) {
		gatewaytest.Enforce(cfg)
		cfg.Quorum = metadata.Quorum{Ensemble: 2, Write: 2, Ack: 2} // nothing is written
	})
	c := client.New(g, nil)
	server := httptest.NewServer(New(Config{
		Core:    func() (*gateway.Gateway, *client.Client) { return g, c },
		Version: func(context.Context) (string, error) { return "v1", nil },
		Logger:  slog.New(slog.DiscardHandler),
	}))
	t.Cleanup(func() { server.Close(); c.Close() })
	as := func(name string) *node {
		return &node{t: t, server: server, header: http.Header{"Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+gatewaytest.Password))}}}
	}
	ns := gatewaytest.AddNamespace(t, g, "acme", "prod", "boss")
	gatewaytest.AddUser(t, g, "boss", ns)
	team := gatewaytest.AddUser(t, g, "team", ns)
	gatewaytest.Allow(t, g, "team", auth.Namespace(ns), auth.AlterConfigs)
	gatewaytest.Allow(t, g, "team", auth.Topic(metadata.TopicName{Namespace: ns, Name: auth.Anyone}), auth.Read)

	const prod, weak = "namespaces/acme/prod", `{"bookkeeperEnsemble":1,"bookkeeperWriteQuorum":1,"bookkeeperAckQuorum":1}`
	as("admin").run(
		step{"PUT resourcegroups/gold", "", 204, ""},
		step{"POST " + prod + "/resourcegroup/gold", "", 204, ""},
		step{"POST /api/v1/tenants/acme/quota", `{"topics":5}`, 204, ""},
		step{"POST /api/v1/namespaces/public/default/clientQuotas?user=team", `{"in":{"bytes":1}}`, 412, "home of user team is acme/prod"},
	)
	as("boss").run(
		step{"DELETE /api/v1/tenants/acme/quota", "", 403, ""},
		step{"GET /api/v1/tenants/acme/quota", "", 200, `{"quota":{"topics":5}}`},
		step{"DELETE " + prod + "/resourcegroup", "", 403, ""},
		step{"PUT namespaces/acme/new", `{"resource_group_name":"gold"}`, 403, ""},
		step{"PUT namespaces/acme/new", `{"resource_group_name":"none"}`, 403, ""},
		step{"PUT namespaces/acme/new", `{"persistence":` + weak + `}`, 403, "weaker or wider than the cluster's 2/2/2"},
		step{"POST " + prod + "/persistence", `{"bookkeeperEnsemble":3,"bookkeeperWriteQuorum":3,"bookkeeperAckQuorum":2}`, 403, "wider"},
		step{"POST " + prod + "/persistence", weak, 403, "weaker"},
		step{"POST " + prod + "/maxTopicsPerNamespace", "3", 204, ""},
		step{"POST " + prod + "/subscriptionAuthMode", `"Prefix"`, 204, ""},
		step{"POST " + prod + "/unsubscribe/any", "", 204, ""},
	)
	as("team").run(
		step{"DELETE " + prod + "/maxTopicsPerNamespace", "", 403, ""},
		step{"DELETE /api/v1/" + prod + "/quota", "", 403, ""},
		step{"POST " + prod + "/publishRate", `{"publishThrottlingRateInMsg":1}`, 204, ""},
		step{"POST " + prod + "/unsubscribe/team-1", "", 204, ""},
		step{"POST " + prod + "/unsubscribe/other", "", 403, "subscription"},
		step{"POST " + prod + "/clearBacklog", "", 403, ""},
	)
	as("admin").run(step{"POST " + prod + "/persistence", weak, 204, ""}, step{"DELETE " + prod + "/subscriptionAuthMode", "", 204, ""})
	if !g.Auth().Allows(team, auth.Read, auth.Subscription(ns, "other")) {
		t.Error("a subscription's name is still held to a prefix")
	}
}

func TestDynamicConfigurationIsTheClustersPolicy(t *testing.T) {
	const path = " brokers/configuration/"
	a, b := startTwo(t)
	a.run(step{"PUT " + orders, "", 204, ""})
	for name := range settings() {
		value := "7"
		if name[0] == 'a' || name[0] == 'b' {
			value = "false"
		}
		a.run(step{"POST" + path + name + "/x", "", 412, "must be"}, step{"POST" + path + name + "/" + value, "", 204, ""})
		b.run(step{"GET" + path + "values", "", 200, `{"` + name + `":"` + value + `"}`})
	}
	b.run(
		step{"POST" + path + "loadBalancerEnabled/true", "", 412, "cannot be changed"},
		step{"GET " + orders + "/maxProducers?applied=true", "", 200, "7"},
		step{"GET " + orders + "/dispatchRate?applied=true", "", 200, `{"dispatchThrottlingRateInMsg":7,"dispatchThrottlingRateInByte":7}`},
		step{"PUT persistent/public/default/unasked/subscription/s", "", 404, "no such topic"},
		step{"POST " + public + "/maxProducersPerTopic", "2", 204, ""},
		step{"GET " + orders + "/maxProducers?applied=true", "", 200, "2"},
	)
	for name := range settings() {
		a.run(step{"DELETE" + path + name, "", 204, ""})
	}
	b.run(
		step{"GET" + path + "values", "", 200, `{}`},
		step{"GET" + path + "runtime", "", 200, `{"allowAutoTopicCreation":"true","maxUnackedMessagesPerConsumer":"50000"}`},
	)
}
