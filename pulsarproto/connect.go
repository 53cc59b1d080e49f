package pulsarproto

import (
	"strings"

	"sluice/pulsarproto/wire"
)

// The protocol versions that brought commands which the server sends unasked.
const (
	endOfTopicVersion     = 9
	activeConsumerVersion = 12
)

// client is what the other side said of itself.
type client struct {
	name          string
	protocol      int32
	entryMetadata bool
}

// isGo and isCPP pick out two libraries that need answers of their own. Python's
// and Node's are built on the C++ one, and give its name.
func (c client) isGo() bool {
	return strings.HasPrefix(c.name, "Pulsar-Go") || strings.HasPrefix(c.name, "Pulsar Go")
}
func (c client) isCPP() bool { return strings.HasPrefix(c.name, "Pulsar-CPP") }

// maxClientName bounds what is kept, for statistics, of a client's name.
const maxClientName = 256

// connect serves Connect. No credentials are asked for, and any given are not read.
func (s *session) connect(cmd *wire.Connect) {
	s.client = client{
		name:          strings.Clone(cmd.ClientVersion[:min(len(cmd.ClientVersion), maxClientName)]),
		protocol:      max(0, min(cmd.ProtocolVersion, wire.Version)),
		entryMetadata: cmd.FeatureFlags.SupportsBrokerEntryMetadata,
	}
	s.out.put(&wire.Connected{
		ServerVersion:   s.server.version,
		ProtocolVersion: s.client.protocol,
		MaxMessageSize:  int32(s.server.maxMessageBytes),
		FeatureFlags: wire.FeatureFlags{
			SupportsTopicWatchers:                             true,
			SupportsGetPartitionedMetadataWithoutAutoCreation: true,
		},
	})
	s.connected.Store(true)
}

// decline answers the commands of schemas, which Sluice does not have. A schema gets no
// version, as on a topic that has none, so that typed clients work with their payloads passed through.
func (s *session) decline(cmd wire.Command) {
	switch cmd := cmd.(type) {
	case *wire.GetOrCreateSchema:
		// Java needs a version. Go would stamp even an empty one on its messages,
		// and its consumers would then ask for that schema and not use their own.
		s.out.put(&wire.GetOrCreateSchemaResponse{RequestID: cmd.RequestID, SchemaVersion: wire.Optional[string]{Set: !s.client.isGo()}})
	case *wire.GetSchema:
		s.out.put(&wire.GetSchemaResponse{
			RequestID: cmd.RequestID, ErrorCode: wire.Some(wire.TopicNotFound), // Pulsar's code for a topic with no schema
			ErrorMessage: "the topic has no schema: Sluice stores none",
		})
	}
}
