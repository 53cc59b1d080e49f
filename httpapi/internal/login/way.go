package login

import (
	"cmp"
	"net/http"
	"slices"

	"sluice/internal/accept"
	"sluice/metadata"
)

// Way decides which addresses a client is told.
type Way struct {
	listener, cameBy string
	proxy            *accept.Proxy
}

// WayOf is the listener that a request came by, unless it names another as Pulsar's clients do.
func WayOf(r *http.Request) Way {
	from := OriginOf(r)
	return Way{cmp.Or(r.URL.Query().Get("listenerName"), r.Header.Get("X-Pulsar-ListenerName"), from.Listener), from.Listener, from.Proxy}
}

// Proxied reports whether the client reaches every gateway at a proxy's address.
func (w Way) Proxied() bool { return w.proxy != nil }

// Listener is how the client reaches a gateway.
func (w Way) Listener(g metadata.Gateway) metadata.Listener {
	if w.proxy != nil {
		return metadata.Listener{Kafka: w.proxy.Kafka, Pulsar: w.proxy.Pulsar, HTTP: w.proxy.Addr, TLS: w.proxy.TLS}
	}
	if len(g.Listeners) == 0 { // with only one, a client's name for it cannot mislead
		return g.Listener(w.cameBy)
	}
	return g.Listener(w.listener)
}

// Listeners is Listener and then, since the plain and the TLS one are side by side, the other of those.
func (w Way) Listeners(g metadata.Gateway) []metadata.Listener {
	all := []metadata.Listener{w.Listener(g)}
	switch {
	case w.proxy != nil:
	case w.listener == metadata.PlainListener:
		all = append(all, g.Listener(metadata.TLSListener))
	case w.listener == metadata.TLSListener:
		all = append(all, g.Listener(metadata.PlainListener))
	}
	return slices.DeleteFunc(all, func(l metadata.Listener) bool { return l.Kafka+l.Pulsar+l.HTTP == "" })
}
