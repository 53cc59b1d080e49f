package cli

import "testing"

func testClientPolicies(t *testing.T, n *run) {
	const namespace, topic = "public/limited", "public/limited/t"
	n.client(t, "", "namespaces create "+namespace).succeeds()
	n.client(t, "", "topics create "+topic).succeeds()
	n.client(t, "", "resourcegroups update gold --msg-publish-rate 5").fails("no such resource group")
	n.client(t, "", "resourcegroups create gold --byte-publish-rate 1K").succeeds()
	n.client(t, "", "resourcegroups create gold").fails("already exists")
	n.client(t, "", "resourcegroups update gold --msg-dispatch-rate 5").succeeds()
	n.client(t, "", "resourcegroups get gold").prints("dispatchRateInMsgs 5\n", "publishRateInBytes 1024\n")
	checkPolicies(t, n, namespace, topic, []policyCase{
		{"namespaces", "max-producers-per-topic", "-p 1", "1\n"},
		{"topics", "max-producers", "-p 2", "2\n"},
		{"namespaces", "max-consumers-per-topic", "-c 3", "3\n"},
		{"topics", "max-consumers", "-c 4", "4\n"},
		{"topics", "max-consumers-per-subscription", "-c 5", "5\n"},
		{"topics", "max-subscriptions-per-topic", "-m 6", "6\n"},
		{"topics", "subscribe-rate", "--subscribe-rate 7", "ratePeriodInSecond 30\nsubscribeThrottlingRatePerConsumer 7\n"},
		{"topics", "subscription-types-enabled", "-t Shared,Failover", "[Failover Shared]"},
		{"topics", "subscription-expiration-time", "-t 60", "60\n"},
		{"topics", "delayed-delivery", "-e --maxDelay 1m", "maxDeliveryDelayInMillis 60000\n"},
		{"topics", "persistence", "-e 1 -w 1 -a 1 -r 2", "managedLedgerMaxMarkDeleteRate 2\n"},
		{"topics", "publish-rate", "--byte-publish-rate 1K", "publishThrottlingRateInByte 1024\npublishThrottlingRateInMsg -1\n"},
		{"topics", "dispatch-rate", "--msg-dispatch-rate 8 --relative-to-publish-rate", "relativeToPublishRate true\n"},
		{"topics", "subscription-dispatch-rate", "--msg-dispatch-rate 8 --dispatch-rate-period 1m", "ratePeriodInSecond 60\n"},
		{"namespaces", "resource-group", "--resource-group-name gold", "gold\n"},
	})
	n.client(t, "", "resourcegroups delete gold").succeeds()
	for _, set := range []string{"encryption-required -e", "subscription-auth-mode -m Prefix", "max-topics-per-namespace -t 9"} {
		n.client(t, "", "namespaces set-"+set+" "+namespace).succeeds()
	}
	n.client(t, "", "namespaces policies "+namespace).prints("encryption_required true\n", "subscription_auth_mode Prefix\n", "max_topics_per_namespace 9\n")
}

func TestQuotasAreSetAtEachLevel(t *testing.T) {
	t.Parallel()
	n := startNode(t, t.TempDir(), "standalone")
	n.client(t, "", "tenants create metered").succeeds()
	n.client(t, "", "namespaces create metered/a").succeeds()
	n.client(t, "", "topics create metered/a/t").succeeds()
	n.client(t, "", "quotas get").fails("give one of")
	n.client(t, "", "quotas get --tenant metered --topic t").fails("give one of")
	n.client(t, "", "quotas set --tenant metered").fails("no flag says")
	n.client(t, "", "quotas set --tenant metered --bytes-in 10M --topics 1").succeeds()
	n.client(t, "", "topics create metered/a/u").fails("may have 1 topics")
	n.client(t, "", "quotas set --tenant metered --topics unlimited --connections 5").succeeds()
	n.client(t, "", "quotas get --tenant metered").prints("bytes-in 10 MiB/s -\n", "topics unlimited 1\n", "connections 5 0\n")

	n.client(t, "", "quotas set --topic metered/a/t --topics 1").fails("a topic")
	n.client(t, "", "quotas set --topic metered/a/t --messages-out 7").succeeds()
	n.client(t, "", "quotas get --topic metered/a/t").prints("messages-out 7/s")
	n.client(t, "", "quotas set --namespace metered/a --partitions 1").succeeds()
	n.client(t, "", "topics create metered/a/u").fails("may have 1 partitions")
	n.client(t, "", "quotas remove --namespace metered/a").succeeds()
	n.client(t, "", "topics create metered/a/u").succeeds()

	const clients = " --namespace metered/a --kafka-user ann --each-client-id"
	n.client(t, "", "quotas set --storage 1G"+clients).fails("only rates")
	n.client(t, "", "quotas set --bytes-in 1K"+clients).succeeds()
	n.client(t, "", "quotas set --messages-out 3"+clients).succeeds()
	n.client(t, "", "quotas clients metered/a").prints("ann (each) 1.0 KiB/s unlimited unlimited 3/s\n")
	n.client(t, "", "quotas remove"+clients).succeeds()
	n.client(t, "", "quotas clients --json metered/a").prints("[]")
}

func testClusters(t *testing.T, n *run) {
	n.client(t, "", "clusters create west").fails("at least one URL")
	n.client(t, "", "clusters create west --url http://west.invalid:8080").succeeds()
	n.client(t, "", "clusters update west --broker-url pulsar://west.invalid:6650").succeeds()
	n.client(t, "", "clusters get west").prints("brokerServiceUrl pulsar://west.invalid:6650\n")
	n.client(t, "", "clusters list").prints("standalone\nwest\n")
	n.client(t, "", "clusters delete west").succeeds()
	n.client(t, "", "clusters get west").fails("no such cluster")
}
