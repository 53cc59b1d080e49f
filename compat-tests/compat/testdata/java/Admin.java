import static org.apache.pulsar.client.api.SubscriptionType.*;

import java.util.*;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.admin.LongRunningProcessStatus.Status;
import org.apache.pulsar.client.admin.PulsarAdminException.*;
import org.apache.pulsar.client.api.*;
import org.apache.pulsar.client.impl.MessageIdImpl;
import org.apache.pulsar.common.policies.data.*;

/** The admin client, which is also what the pulsar-admin command runs on. */
public class Admin extends Scenario {
    public void tenantsNamespacesAndTopics() throws Exception {
        var info = TenantInfo.builder().allowedClusters(Set.copyOf(admin.clusters().getClusters())).build();
        admin.tenants().createTenant("acme", info);
        expectThrow(ConflictException.class, () -> admin.tenants().createTenant("acme", info));
        expect("clusters", Set.of("test"), admin.tenants().getTenantInfo("acme").getAllowedClusters());
        admin.namespaces().createNamespace("acme/shop");
        expect("namespaces", List.of("acme/shop"), admin.namespaces().getNamespaces("acme"));

        String plain = "persistent://acme/shop/plain", wide = "persistent://acme/shop/wide";
        admin.topics().createNonPartitionedTopic(plain);
        admin.topics().createPartitionedTopic(wide, 1);
        admin.topics().updatePartitionedTopic(wide, 2);
        expect("partitions", 2, admin.topics().getPartitionedTopicMetadata(wide).partitions);
        expect("partitioned topics", List.of(wide), admin.topics().getPartitionedTopicList("acme/shop"));
        expect("topics", Set.of(plain, wide + "-partition-0", wide + "-partition-1"),
                Set.copyOf(admin.topics().getList("acme/shop")));
        expect("the owner's scheme", true, admin.lookups().lookupTopic(plain).startsWith("pulsar://"));
        send(unbatched(wide), range(0, 30));
        expect("messages in", 30L, admin.topics().getPartitionedStats(wide, true).getMsgInCounter());

        expectThrow(ConflictException.class, () -> admin.namespaces().deleteNamespace("acme/shop"));
        expectThrow(PreconditionFailedException.class, () -> admin.topics().deletePartitionedTopic(wide));
        client.close();
        admin.topics().deletePartitionedTopic(wide, true);
        admin.topics().delete(plain);
        expectThrow(NotFoundException.class, () -> admin.topics().getStats(plain));
        admin.namespaces().deleteNamespace("acme/shop");
        admin.tenants().deleteTenant("acme");
        expectThrow(NotFoundException.class, () -> admin.tenants().getTenantInfo("acme"));
    }

    public void policies() throws Exception {
        String namespace = "public/ruled", topic = namespace + "/t";
        var namespaces = admin.namespaces();
        namespaces.createNamespace(namespace);
        expect("an unset TTL", null, namespaces.getNamespaceMessageTTL(namespace));
        var retention = new RetentionPolicies(60, 100);
        var quota = BacklogQuota.builder().limitSize(1 << 20)
                .retentionPolicy(BacklogQuota.RetentionPolicy.producer_exception).build();
        namespaces.setNamespaceMessageTTL(namespace, 600);
        namespaces.setRetention(namespace, retention);
        namespaces.setBacklogQuota(namespace, quota);
        expect("retention", retention, namespaces.getRetention(namespace));
        expect("quota", quota.getLimitSize(), namespaces.getBacklogQuotaMap(namespace)
                .get(BacklogQuota.BacklogQuotaType.destination_storage).getLimitSize());
        expect("TTL among all policies", 600, namespaces.getPolicies(namespace).message_ttl_in_seconds);

        admin.topics().createNonPartitionedTopic(topic);
        expect("inherited TTL", 600, admin.topicPolicies().getMessageTTL(topic, true));
        admin.topicPolicies().setMessageTTL(topic, 60);
        expect("the topic's TTL", 60, admin.topicPolicies().getMessageTTL(topic));
        admin.topicPolicies().removeMessageTTL(topic);
        expect("a removed TTL", null, admin.topicPolicies().getMessageTTL(topic));
    }

    public void limitsOnClients() throws Exception {
        String namespace = "public/limited", topic = namespace + "/t";
        var whole = new Policies();
        whole.max_producers_per_topic = 1;
        whole.subscription_types_enabled = Set.of("Shared");
        admin.namespaces().createNamespace(namespace, whole);
        admin.topics().createNonPartitionedTopic(topic);
        var policies = admin.topicPolicies();
        policies.setMaxConsumers(topic, 2);
        policies.setMaxConsumersPerSubscription(topic, 1);
        policies.setMaxSubscriptionsPerTopic(topic, 1);
        policies.setDelayedDeliveryPolicy(topic, DelayedDeliveryPolicies.builder().active(true).maxDeliveryDelayInMillis(5000).build());
        policies.setSubscriptionExpirationTime(topic, 90);
        expect("the expiry", 90, policies.getSubscriptionExpirationTime(topic));
        expect("the types", Set.of(Shared), admin.namespaces().getSubscriptionTypesEnabled(namespace));

        var producer = unbatched(topic);
        expectThrow(PulsarClientException.ProducerBusyException.class, () -> unbatched(topic));
        expectThrow(PulsarClientException.NotAllowedException.class, () -> consumer(topic, Failover).subscribe());
        var consumer = consumer(topic, Shared).subscribe();
        expectThrow(PulsarClientException.ConsumerBusyException.class, () -> consumer(topic, Shared).subscribe());
        expectThrow(PulsarClientException.NotAllowedException.class, () -> consumer(topic, Shared).subscriptionName("other").subscribe());
        expectThrow(PulsarClientException.NotAllowedException.class, () -> producer.newMessage().deliverAfter(1, TimeUnit.HOURS).send());
        var ids = send(producer, range(0, 3));
        expect("messages", range(0, 3), numbers(receive(consumer, 3)));

        var topics = admin.topics();
        expect("the last but one", 1, number(topics.examineMessage(topic, "latest", 2)));
        expect("by its index", ids.get(2), topics.getMessageIdByIndex(topic, 2));
        expect("the backlog", 3L, topics.analyzeSubscriptionBacklog(topic, "s", Optional.empty()).getMessages());
        expect("its size", true, topics.getBacklogSizeByMessageId(topic, ids.get(1)) > 0);
        admin.namespaces().setEncryptionRequiredStatus(namespace, true);
        expectThrow(PulsarClientException.NotAllowedException.class, () -> send(producer, range(3, 4)));
        consumer.close();
        admin.namespaces().unsubscribeNamespace(namespace, "s");
        expect("subscriptions", List.of(), topics.getSubscriptions(topic));
    }

    public void ratesAndTheCluster() throws Exception {
        String namespace = "public/metered";
        var namespaces = admin.namespaces();
        namespaces.createNamespace(namespace);
        var dispatch = DispatchRate.builder().dispatchThrottlingRateInMsg(10).dispatchThrottlingRateInByte(-1).ratePeriodInSecond(2).build();
        namespaces.setDispatchRate(namespace, dispatch);
        namespaces.setPublishRate(namespace, new PublishRate(5, -1));
        namespaces.setSubscribeRate(namespace, new SubscribeRate(3, 30));
        namespaces.setPersistence(namespace, new PersistencePolicies(3, 3, 3, 0));
        namespaces.setSubscriptionAuthMode(namespace, SubscriptionAuthMode.Prefix);
        var whole = namespaces.getPolicies(namespace);
        expect("among all policies", List.of(dispatch, new PublishRate(5, -1), new SubscribeRate(3, 30), SubscriptionAuthMode.Prefix), List.of(
                whole.topicDispatchRate.get("test"), whole.publishMaxMessageRate.get("test"), whole.clusterSubscribeRate.get("test"), whole.subscription_auth_mode));
        expect("the quorum", 3, namespaces.getPersistence(namespace).getBookkeeperAckQuorum());
        namespaces.setProperty(namespace, "team", "billing");
        expect("a property", "billing", namespaces.removeProperty(namespace, "team"));
        expect("bundles", 1, namespaces.getBundles(namespace).getNumBundles());

        var group = new ResourceGroup();
        group.setPublishRateInMsgs(100);
        admin.resourcegroups().createResourceGroup("gold", group);
        expect("its rate", 100, admin.resourcegroups().getResourceGroup("gold").getPublishRateInMsgs());
        namespaces.setNamespaceResourceGroup(namespace, "gold");
        expect("the group", "gold", namespaces.getNamespaceResourceGroup(namespace));
        expectThrow(PreconditionFailedException.class, () -> admin.resourcegroups().deleteResourceGroup("gold"));

        var brokers = admin.brokers();
        brokers.updateDynamicConfiguration("maxProducersPerTopic", "5000");
        expect("what is set", Map.of("maxProducersPerTopic", "5000"), brokers.getAllDynamicConfigurations());
        brokers.deleteDynamicConfiguration("maxProducersPerTopic");
        admin.topics().createNonPartitionedTopic(namespace + "/t");
        var owned = new HashSet<String>();
        for (var broker : brokers.getActiveBrokers()) {
            owned.addAll(brokers.getOwnedNamespaces("test", broker).keySet());
        }
        expect("an owner", true, owned.contains(namespace + "/0x00000000_0xffffffff"));
        expect("bookies", 3, admin.bookies().getBookies().getBookies().size());

        admin.clusters().createCluster("west", ClusterData.builder().serviceUrl("http://west.invalid:8080").build());
        expect("its URL", "http://west.invalid:8080", admin.clusters().getCluster("west").getServiceUrl());
        admin.clusters().deleteCluster("west");
    }

    public void offload() throws Exception {
        String namespace = "public/cold", topic = namespace + "/t";
        var namespaces = admin.namespaces();
        namespaces.createNamespace(namespace, new Policies());
        expect("an unset threshold", -1L, namespaces.getOffloadThreshold(namespace));
        namespaces.setOffloadThreshold(namespace, 1L << 40);
        namespaces.setOffloadThresholdInSeconds(namespace, 86400);
        namespaces.setOffloadDeleteLag(namespace, 1, TimeUnit.HOURS);
        expect("the lag", 3600_000L, namespaces.getOffloadDeleteLagMs(namespace));
        expect("the other view", 86400L, namespaces.getOffloadPolicies(namespace).getManagedLedgerOffloadThresholdInSeconds());
        expect("among all policies", 1L << 40, namespaces.getPolicies(namespace).offload_threshold);

        var topics = admin.topics();
        var producer = unbatched(topic);
        send(producer, range(0, 10));
        topics.unload(topic);
        send(producer, range(10, 20));
        admin.topicPolicies().setOffloadPolicies(topic, OffloadPolicies.builder().managedLedgerOffloadDeletionLagInMillis(0L).build());
        expect("the applied threshold", 1L << 40,
                admin.topicPolicies().getOffloadPolicies(topic, true).getManagedLedgerOffloadThresholdInBytes());
        expectThrow(PreconditionFailedException.class, () -> namespaces.setOffloadPolicies(namespace,
                OffloadPolicies.builder().managedLedgerOffloadDriver("aws-s3").s3ManagedLedgerOffloadBucket("other").build()));

        // As pulsar-admin does it, by the id of the first ledger to leave out.
        expect("at first", Status.NOT_RUN, topics.offloadStatus(topic).getStatus());
        var ledgers = topics.getInternalStats(topic).ledgers;
        topics.triggerOffload(topic, new MessageIdImpl(ledgers.get(ledgers.size() - 1).ledgerId, 0, -1));
        eventually("the offload", Status.SUCCESS, () -> topics.offloadStatus(topic).getStatus());
        expect("the first left out", 10L, ((MessageIdAdv) topics.offloadStatus(topic).getFirstUnoffloadedMessage()).getEntryId());
        expect("offloaded", true, topics.getInternalStats(topic).ledgers.get(0).offloaded);
        expect("messages", range(0, 20), numbers(receive(consumer(topic, Exclusive).subscribe(), 20)));
        namespaces.removeOffloadPolicies(namespace);
        expect("removed policies", null, namespaces.getOffloadPolicies(namespace));
    }

    public void compaction() throws Exception {
        var topics = admin.topics();
        send(unbatched("latest"), range(0, 100));
        topics.triggerCompaction("latest");
        eventually("the compaction", Status.SUCCESS, () -> topics.compactionStatus("latest").status);
        var consumer = consumer("latest", Exclusive).readCompacted(true).subscribe();
        expect("the last of each key", range(80, 100), numbers(receive(consumer, 20)));
        admin.topicPolicies().setCompactionThreshold("latest", 1 << 20);
        expect("the threshold", 1L << 20, admin.topicPolicies().getCompactionThreshold("latest"));
    }

    public void subscriptions() throws Exception {
        var topics = admin.topics();
        var producer = unbatched("steered");
        var ids = send(producer, range(0, 10));
        topics.createSubscription("steered", "s", MessageId.earliest);
        expect("subscriptions", List.of("s"), topics.getSubscriptions("steered"));
        expect("backlog", 10L, backlog("steered"));
        expect("the last id", ids.get(9), topics.getLastMessageId("steered"));
        expect("entries", 10L, topics.getInternalStats("steered").numberOfEntries);

        topics.skipMessages("steered", "s", 3);
        var peeked = topics.peekMessages("steered", "s", 2);
        expect("peeked", List.of(3, 4), numbers(peeked));
        expect("a peeked key", "key3", peeked.get(0).getKey());
        topics.skipAllMessages("steered", "s");
        expect("a cleared backlog", 0L, backlog("steered"));
        topics.resetCursor("steered", "s", ids.get(8));
        var consumer = consumer("steered", Exclusive).subscribe();
        var got = receive(consumer, 2);
        expect("after a reset", List.of(8, 9), numbers(got));
        consumer.acknowledgeCumulative(got.get(1));

        topics.unload("steered");
        var last = send(producer, List.of(10)).get(0);
        var message = receive(consumer);
        expect("after an unload", 10, number(message));
        consumer.acknowledge(message);

        expect("the end", last, topics.terminateTopic("steered"));
        eventually("the consumer knows the end", true, consumer::hasReachedEndOfTopic);
        expectThrow(PulsarClientException.TopicTerminatedException.class, () -> unbatched("steered"));
        expectThrow(PreconditionFailedException.class, () -> topics.deleteSubscription("steered", "s"));
        consumer.unsubscribe();
        expect("subscriptions", List.of(), topics.getSubscriptions("steered"));
    }
}
