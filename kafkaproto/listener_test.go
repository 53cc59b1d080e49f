package kafkaproto

import (
	"bytes"
	"net"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway"
	"sluice/internal/accept"
	"sluice/metadata"
)

func TestClientIsToldTheAddressOfItsListener(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{gateway: func(cfg *gateway.Config) {
		cfg.Self.Listeners = []metadata.Listener{{Name: "outside", Kafka: "outside.example:19092"}}
	}})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = s.Serve(accept.Listener{Listener: l, Name: "outside"}) }() // until the server is closed
	outside := *s
	outside.addr = l.Addr().String()
	for _, req := range []kmsg.Request{
		metadataRequest(false), &kmsg.DescribeClusterRequest{Version: 2, EndpointType: brokerEndpoints},
		&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: []string{"g"}},
		&kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: strconv.Itoa(int(s.gateway.Slots().Self().Node)),
		}}},
	} {
		for from, hosts := range map[*testServer][2]string{s: {"127.0.0.1", "outside.example"}, &outside: {"outside.example", "127.0.0.1"}} {
			if reply := from.dial().succeed(req).AppendTo(nil); !bytes.Contains(reply, []byte(hosts[0])) || bytes.Contains(reply, []byte(hosts[1])) {
				t.Errorf("%s should name %s and not %s", kmsg.NameForKey(req.Key()), hosts[0], hosts[1])
			}
		}
	}
}
