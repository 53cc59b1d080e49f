package metadata

// The names of the listeners that need no naming.
const (
	PlainListener = ""
	TLSListener   = "tls"
)

// Listener is one way to a gateway. An address is the advertised host:port, or
// empty if the protocol is not served there.
type Listener struct {
	Name   string `json:"name"`
	Kafka  string `json:"kafka,omitempty"`
	Pulsar string `json:"pulsar,omitempty"`
	HTTP   string `json:"http,omitempty"`
	TLS    bool   `json:"tls,omitempty"`
}

// Listener returns the gateway's listener of that name, which has no address if there is none.
func (g Gateway) Listener(name string) Listener {
	if name == PlainListener {
		return Listener{Kafka: g.KafkaAddr, Pulsar: g.PulsarAddr, HTTP: g.HTTPAddr}
	}
	for _, l := range g.Listeners {
		if l.Name == name {
			return l
		}
	}
	return Listener{Name: name}
}
