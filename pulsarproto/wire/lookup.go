package wire

// The outcomes of a Lookup and of a PartitionedMetadata.
const (
	LookupConnect = 1
	LookupFailed  = 2

	MetadataSuccess = 0
	MetadataFailed  = 1
)

// The modes of GetTopics.
const (
	PersistentTopics    = 0
	NonPersistentTopics = 1
	AllTopics           = 2
)

// Lookup asks which node serves a topic.
type Lookup struct {
	Topic                  string
	RequestID              uint64
	AdvertisedListenerName string
}

// Type implements Command.
func (*Lookup) Type() Type { return TypeLookup }

func (m *Lookup) fields(c *coder) {
	text(c, 1, required, &m.Topic)
	number(c, 2, required, &m.RequestID)
	text(c, 7, optional, &m.AdvertisedListenerName)
}

// LookupResponse answers Lookup.
type LookupResponse struct {
	BrokerServiceURL       string
	BrokerServiceURLTLS    string
	Response               int32
	RequestID              uint64
	Authoritative          bool
	Error                  Optional[Code]
	Message                string
	ProxyThroughServiceURL bool
}

// Type implements Command.
func (*LookupResponse) Type() Type { return TypeLookupResponse }

func (m *LookupResponse) fields(c *coder) {
	text(c, 1, optional, &m.BrokerServiceURL)
	text(c, 2, optional, &m.BrokerServiceURLTLS)
	number(c, 3, explicit, &m.Response)
	number(c, 4, required, &m.RequestID)
	flag(c, 5, optional, &m.Authoritative, false)
	maybeNumber(c, 6, &m.Error)
	text(c, 7, optional, &m.Message)
	flag(c, 8, optional, &m.ProxyThroughServiceURL, false)
}

// PartitionedMetadata asks how many partitions a topic has.
type PartitionedMetadata struct {
	Topic                       string
	RequestID                   uint64
	MetadataAutoCreationEnabled bool
}

// Type implements Command.
func (*PartitionedMetadata) Type() Type { return TypePartitionedMetadata }

func (m *PartitionedMetadata) fields(c *coder) {
	text(c, 1, required, &m.Topic)
	number(c, 2, required, &m.RequestID)
	flag(c, 6, optional, &m.MetadataAutoCreationEnabled, true)
}

// PartitionedMetadataResponse answers PartitionedMetadata.
type PartitionedMetadataResponse struct {
	Partitions uint32 // 0 for an unpartitioned topic
	RequestID  uint64
	Response   int32
	Error      Optional[Code]
	Message    string
}

// Type implements Command.
func (*PartitionedMetadataResponse) Type() Type { return TypePartitionedMetadataResponse }

func (m *PartitionedMetadataResponse) fields(c *coder) {
	number(c, 1, explicit, &m.Partitions)
	number(c, 2, required, &m.RequestID)
	number(c, 3, explicit, &m.Response)
	maybeNumber(c, 4, &m.Error)
	text(c, 5, optional, &m.Message)
}

// GetTopics asks for the topics of a namespace.
type GetTopics struct {
	RequestID     uint64
	Namespace     string
	Mode          int32
	TopicsPattern string
	TopicsHash    string // of the list that the client has
}

// Type implements Command.
func (*GetTopics) Type() Type { return TypeGetTopics }

func (m *GetTopics) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	text(c, 2, required, &m.Namespace)
	number(c, 3, optional, &m.Mode)
	text(c, 4, optional, &m.TopicsPattern)
	text(c, 5, optional, &m.TopicsHash)
}

// GetTopicsResponse answers GetTopics.
type GetTopicsResponse struct {
	RequestID  uint64
	Topics     []string
	Filtered   bool
	TopicsHash string
	Changed    bool
}

// Type implements Command.
func (*GetTopicsResponse) Type() Type { return TypeGetTopicsResponse }

func (m *GetTopicsResponse) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	texts(c, 2, &m.Topics)
	flag(c, 3, optional, &m.Filtered, false)
	text(c, 4, optional, &m.TopicsHash)
	flag(c, 5, optional, &m.Changed, true)
}

// WatchTopics asks to be told of the topics that match a pattern as they come and go.
type WatchTopics struct {
	RequestID     uint64
	WatcherID     uint64
	Namespace     string
	TopicsPattern string
	TopicsHash    string
}

// Type implements Command.
func (*WatchTopics) Type() Type { return TypeWatchTopics }

func (m *WatchTopics) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	number(c, 2, required, &m.WatcherID)
	text(c, 3, required, &m.Namespace)
	text(c, 4, required, &m.TopicsPattern)
	text(c, 5, optional, &m.TopicsHash)
}

// WatchTopicsSuccess answers WatchTopics.
type WatchTopicsSuccess struct {
	RequestID  uint64
	WatcherID  uint64
	Topic      []string
	TopicsHash string
}

// Type implements Command.
func (*WatchTopicsSuccess) Type() Type { return TypeWatchTopicsSuccess }

func (m *WatchTopicsSuccess) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	number(c, 2, required, &m.WatcherID)
	texts(c, 3, &m.Topic)
	text(c, 4, required, &m.TopicsHash)
}

// WatchTopicsUpdate tells a watcher of a change.
type WatchTopicsUpdate struct {
	WatcherID     uint64
	NewTopics     []string
	DeletedTopics []string
	TopicsHash    string
}

// Type implements Command.
func (*WatchTopicsUpdate) Type() Type { return TypeWatchTopicsUpdate }

func (m *WatchTopicsUpdate) fields(c *coder) {
	number(c, 1, required, &m.WatcherID)
	texts(c, 2, &m.NewTopics)
	texts(c, 3, &m.DeletedTopics)
	text(c, 4, required, &m.TopicsHash)
}

// WatchTopicsClose ends a watcher.
type WatchTopicsClose struct {
	RequestID uint64
	WatcherID uint64
}

// Type implements Command.
func (*WatchTopicsClose) Type() Type { return TypeWatchTopicsClose }

func (m *WatchTopicsClose) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	number(c, 2, required, &m.WatcherID)
}
