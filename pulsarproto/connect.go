package pulsarproto

import (
	"context"
	"strings"

	"sluice/gateway/auth"
	"sluice/pulsarproto/login"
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
	authRefresh   bool
}

// isGo and isCPP pick out two libraries that need answers of their own. Python's
// and Node's are built on the C++ one, and give its name.
func (c client) isGo() bool {
	return strings.HasPrefix(c.name, "Pulsar-Go") || strings.HasPrefix(c.name, "Pulsar Go")
}
func (c client) isCPP() bool { return strings.HasPrefix(c.name, "Pulsar-CPP") }

// maxClientName bounds what is kept, for statistics, of a client's name.
const maxClientName = 256

// connect serves Connect. The reader waits for it, since nothing else may come before its answer.
func (s *session) connect(cmd *wire.Connect) error {
	var p *auth.Principal
	err := s.brake(s.server.timeouts.login, func(ctx context.Context) (err error) {
		p, err = login.Check(ctx, s.server.auth, s.origin, cmd)
		return err
	})
	if err == nil {
		s.counted, err = s.server.gateway.Connect(p)
	}
	if err != nil {
		s.expel(err)
		return err
	}
	s.client = client{
		name:          strings.Clone(cmd.ClientVersion[:min(len(cmd.ClientVersion), maxClientName)]),
		protocol:      max(0, min(cmd.ProtocolVersion, wire.Version)),
		entryMetadata: cmd.FeatureFlags.SupportsBrokerEntryMetadata,
		authRefresh:   cmd.FeatureFlags.SupportsAuthRefresh,
	}
	s.principal.Store(p)
	s.origin.LoggedIn()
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
	s.server.roster.add(s)
	s.logIn(p)
	return nil
}
