package cli

import (
	"fmt"
	"strings"

	"sluice/cmd/sluice/internal/node"
	"sluice/metadata"
)

// banner says where a node that has started listens, and what to try.
func banner(info node.Info) string {
	var b strings.Builder
	if info.Node == 0 {
		fmt.Fprintf(&b, "Sluice %s: a proxy of cluster %s\n", node.Version(), info.Cluster)
	} else {
		fmt.Fprintf(&b, "Sluice %s: node %d of cluster %s (%s)\n", node.Version(), info.Node, info.Cluster, strings.Join(info.Roles, ", "))
	}
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&b, "  %-6s %s\n", label, value)
		}
	}
	plain := map[string]string{} // by protocol
	for _, l := range info.Listeners {
		line(describeListener(l))
		if l.Name == metadata.PlainListener {
			plain[l.Protocol] = l.Advertised
		}
	}
	peer, scheme := info.Peer, "http://"
	if info.NodeTLS && peer != "" {
		peer += " (mutual TLS)"
	}
	if line("Peer", peer); info.NodeTLS {
		scheme = "https://"
	}
	if info.Etcd != "" {
		line("etcd", scheme+info.Etcd)
	}
	line("Data", info.DataDir)
	line("Bucket", info.Offload)

	admin := ""
	if url := "http://" + plain[node.HTTP]; url != defaultAdminURL {
		admin = " --admin-url " + url
	}
	switch hasHTTP, hasKafka := plain[node.HTTP] != "", plain[node.Kafka] != ""; {
	case info.Auth:
		line("Auth", "clients must log in")
	case hasHTTP && hasKafka:
		fmt.Fprintf(&b, "Try:\n  echo hello | sluice produce greetings%s\n  sluice consume greetings --from earliest --count 1%[1]s\n", admin)
	case hasHTTP:
		fmt.Fprintf(&b, "Try:\n  sluice status%s\n", admin)
	case hasKafka:
		fmt.Fprintf(&b, "Try:\n  echo hello | kcat -P -b %s -t greetings\n", plain[node.Kafka])
	}
	return b.String()
}

func describeListener(l node.Listener) (label, text string) {
	var plain, secure string
	switch l.Protocol {
	case node.Kafka:
		label, plain, secure = "Kafka", "", "SSL://"
	case node.Pulsar:
		label, plain, secure = "Pulsar", "pulsar://", "pulsar+ssl://"
	case node.HTTP:
		label, plain, secure = "HTTP", "http://", "https://"
	}
	if text = plain + l.Addr; l.TLS {
		text = secure + l.Addr
	}
	if l.Advertised != l.Addr {
		text += ", advertised as " + l.Advertised
	}
	if l.Name != metadata.PlainListener && l.Name != metadata.TLSListener {
		text += " (" + l.Name + ")"
	}
	return label, text
}
