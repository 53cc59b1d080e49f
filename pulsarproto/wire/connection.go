package wire

// Connect opens a connection.
type Connect struct {
	ClientVersion     string
	AuthData          string // a secret
	ProtocolVersion   int32
	AuthMethodName    string
	ProxyToBrokerURL  string // the host:port of a lookup's answer, from a client that was told to use a proxy
	OriginalPrincipal string
	OriginalAuthData  string // a secret
	FeatureFlags      FeatureFlags
}

// Type implements Command.
func (*Connect) Type() Type { return TypeConnect }

func (m *Connect) fields(c *coder) {
	text(c, 1, required, &m.ClientVersion)
	text(c, 3, optional, &m.AuthData)
	number(c, 4, optional, &m.ProtocolVersion)
	text(c, 5, optional, &m.AuthMethodName)
	text(c, 6, optional, &m.ProxyToBrokerURL)
	text(c, 7, optional, &m.OriginalPrincipal)
	text(c, 8, optional, &m.OriginalAuthData)
	nested(c, 10, explicit, &m.FeatureFlags)
}

// Connected answers Connect.
type Connected struct {
	ServerVersion   string
	ProtocolVersion int32
	MaxMessageSize  int32
	FeatureFlags    FeatureFlags
}

// Type implements Command.
func (*Connected) Type() Type { return TypeConnected }

func (m *Connected) fields(c *coder) {
	text(c, 1, required, &m.ServerVersion)
	number(c, 2, explicit, &m.ProtocolVersion)
	number(c, 3, optional, &m.MaxMessageSize)
	nested(c, 4, explicit, &m.FeatureFlags)
}

// FeatureFlags are what one side of a connection can do.
type FeatureFlags struct {
	SupportsAuthRefresh                               bool
	SupportsBrokerEntryMetadata                       bool
	SupportsTopicWatchers                             bool
	SupportsGetPartitionedMetadataWithoutAutoCreation bool
}

func (m *FeatureFlags) fields(c *coder) {
	flag(c, 1, optional, &m.SupportsAuthRefresh, false)
	flag(c, 2, optional, &m.SupportsBrokerEntryMetadata, false)
	flag(c, 4, optional, &m.SupportsTopicWatchers, false)
	flag(c, 5, optional, &m.SupportsGetPartitionedMetadataWithoutAutoCreation, false)
}

// RefreshChallenge is the challenge on which a client fetches its credential anew.
const RefreshChallenge = "PulsarAuthRefresh"

// AuthData is a credential, or a request for one.
type AuthData struct {
	AuthMethodName string
	AuthData       string
}

func (m *AuthData) fields(c *coder) {
	text(c, 1, optional, &m.AuthMethodName)
	text(c, 2, optional, &m.AuthData)
}

// AuthChallenge asks for an AuthResponse.
type AuthChallenge struct {
	Challenge       AuthData
	ProtocolVersion int32
}

// Type implements Command.
func (*AuthChallenge) Type() Type { return TypeAuthChallenge }

func (m *AuthChallenge) fields(c *coder) {
	nested(c, 2, explicit, &m.Challenge)
	number(c, 3, optional, &m.ProtocolVersion)
}

// AuthResponse answers AuthChallenge.
type AuthResponse struct {
	Response AuthData
}

// Type implements Command.
func (*AuthResponse) Type() Type { return TypeAuthResponse }

func (m *AuthResponse) fields(c *coder) {
	nested(c, 2, explicit, &m.Response)
}

// Ping asks for a Pong. Either side sends it.
type Ping struct{}

// Type implements Command.
func (*Ping) Type() Type { return TypePing }

func (*Ping) fields(*coder) {}

// Pong answers Ping.
type Pong struct{}

// Type implements Command.
func (*Pong) Type() Type { return TypePong }

func (*Pong) fields(*coder) {}

// Success answers a request that has no reply of its own.
type Success struct {
	RequestID uint64
}

// Type implements Command.
func (*Success) Type() Type { return TypeSuccess }

func (m *Success) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
}

// Error refuses a request that has no reply of its own.
type Error struct {
	RequestID uint64
	Error     Code
	Message   string
}

// Type implements Command.
func (*Error) Type() Type { return TypeError }

func (m *Error) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	number(c, 2, required, &m.Error)
	text(c, 3, required, &m.Message)
}

// KeyValue is one property.
type KeyValue struct {
	Key   string
	Value string
}

func (m *KeyValue) fields(c *coder) {
	text(c, 1, required, &m.Key)
	text(c, 2, required, &m.Value)
}

// MessageID names a message. Earliest is -1 twice, and latest the largest int64 twice.
type MessageID struct {
	LedgerID   int64
	EntryID    int64
	Partition  int32    // -1 on an unpartitioned topic
	BatchIndex int32    // -1 for the whole entry
	AckSet     []uint64 // a bit for each message of a batch: 1 is unacknowledged
}

func (m *MessageID) fields(c *coder) {
	number(c, 1, required, &m.LedgerID)
	number(c, 2, required, &m.EntryID)
	numberOr(c, 3, optional, &m.Partition, -1)
	numberOr(c, 4, optional, &m.BatchIndex, -1)
	words(c, 5, &m.AckSet)
}
