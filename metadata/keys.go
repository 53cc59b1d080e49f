package metadata

import (
	"fmt"
	"strings"

	"sluice/internal/id"
)

// rootPrefix and a cluster's name come before each of the keys below.
const rootPrefix = "/sluice/"

const (
	clusterKey         = "cluster"
	ledgerCounterKey   = "counters/ledger"
	producerCounterKey = "counters/producer"
	nodeCounterKey     = "counters/node"

	bookiePrefix = "bookies/"
	// Gateways and slots share a prefix so that one watch shows both in order.
	ownerPrefix   = "owners/"
	gatewayPrefix = ownerPrefix + "gateways/"
	slotPrefix    = ownerPrefix + "slots/"
	planKey       = ownerPrefix + "plan"

	catalogPrefix   = "catalog/"
	tenantPrefix    = catalogPrefix + "tenants/"
	namespacePrefix = catalogPrefix + "namespaces/"
	topicPrefix     = catalogPrefix + "topics/"
	volatilePrefix  = catalogPrefix + "volatile/"
	groupPrefix     = catalogPrefix + "groups/"

	deletedPrefix = "deleted-topics/"
	trafficPrefix = "traffic/"
	shelfPrefix   = "shelves/"
)

// markKey is written by every change under prefix that View.Sync must see.
func markKey(prefix string) string { return prefix + "mark" }

// markFor is the mark of the catalog, or of the shelf, that key lies in.
func markFor(key string) Op {
	if rest, ok := strings.CutPrefix(key, shelfPrefix); ok {
		name, _, _ := strings.Cut(rest, "/")
		return markOp(ShelfName(name).prefix())
	}
	return markOp(catalogPrefix)
}

// Numbers are padded so that keys sort as the numbers do.

func bookieKey(n id.Node) string  { return fmt.Sprintf("%s%010d", bookiePrefix, n) }
func gatewayKey(n id.Node) string { return fmt.Sprintf("%s%010d", gatewayPrefix, n) }
func trafficKey(n id.Node) string { return fmt.Sprintf("%s%010d", trafficPrefix, n) }
func slotKey(s id.Slot) string    { return fmt.Sprintf("%s%05d", slotPrefix, s) }

func tenantKey(name string) string     { return tenantPrefix + name }
func namespaceKey(ns Namespace) string { return namespacePrefix + ns.String() }
func deletedKey(topic id.Topic) string { return deletedPrefix + topic.String() }

func groupsOf(ns Namespace) string { return groupPrefix + ns.String() + "/" }
func groupKey(g GroupName) string  { return groupsOf(g.Namespace) + g.Name }

func topicKey(name TopicName) string {
	if name.Volatile {
		return volatilePrefix + name.path()
	}
	return topicPrefix + name.path()
}
