package group

import (
	"math"
	"time"
)

const (
	minSessionTimeout = 6 * time.Second
	maxSessionTimeout = 30 * time.Minute
	// newMemberTimeout bounds the wait of a member's first join. A client that
	// gives up on it cannot leave, and may come back under another id.
	newMemberTimeout = 5 * time.Minute

	// maxName is the longest string that every version of a reply can carry.
	maxName      = math.MaxInt16
	maxProtocols = 64   // of one member
	maxMembers   = 5000 // of one group, with the ids that it has given out

	// A group's members and its assignment fit in one write to a table.
	maxMemberBytes     = 1 << 20
	maxGroupBytes      = 8 << 20
	maxAssignmentBytes = 6 << 20
	// overhead is roughly what a member or a group costs beyond its own bytes.
	overhead = 256

	// holdingBytes is roughly what a consumer group spends on one partition.
	holdingBytes = 128
	// maxPatternSteps bounds the memory, and the time for each topic, of a regular expression.
	maxPatternSteps = 50_000
	// patternInterval is how often a group may try its regular expressions on every topic.
	patternInterval = time.Second
	// minEagerInterval is the shortest wait between heartbeats that a member is told.
	minEagerInterval = 50 * time.Millisecond

	maxGroupsInSlot = 10_000
	maxGatewayBytes = 512 << 20 // of all the groups on a gateway

	// storageTimeout bounds a request's wait for bookies or etcd. It is Kafka's
	// offsets.commit.timeout.ms.
	storageTimeout = 5 * time.Second
)
