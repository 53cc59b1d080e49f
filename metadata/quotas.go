package metadata

// Rate limits traffic to so many bytes, and messages, in a period. Zero is no limit.
type Rate struct {
	Bytes    int64 `json:"bytes,omitempty"`
	Messages int64 `json:"messages,omitempty"`
	Seconds  int64 `json:"seconds,omitempty"` // the period; zero is one
	// Relative adds what the partition lately took in to a partition's or a subscription's rate out.
	Relative bool `json:"relative,omitempty"`
}

// Quota limits a tenant, a namespace or a topic as a whole, over every gateway.
// Zero is no limit.
type Quota struct {
	In  Rate `json:"in,omitzero"`
	Out Rate `json:"out,omitzero"`

	StorageBytes int64 `json:"storageBytes,omitempty"`
	Namespaces   int64 `json:"namespaces,omitempty"` // of a tenant only
	Topics       int64 `json:"topics,omitempty"`
	Partitions   int64 `json:"partitions,omitempty"`
	Connections  int64 `json:"connections,omitempty"`
	Producers    int64 `json:"producers,omitempty"`
	Consumers    int64 `json:"consumers,omitempty"`
}

// Rates are limits on the traffic of each partition by itself.
type Rates struct {
	In, Out Rate
	// Subscription is on what each of its subscriptions is sent.
	Subscription Rate
}
