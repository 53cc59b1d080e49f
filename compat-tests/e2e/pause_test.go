package e2e

import (
	"net"
	"testing"
	"time"

	"sluice/compat-tests/harness"
)

// The tests of hangs rest on this: a signal is only on its way when kill returns.
func TestPausedNodeAnswersNothing(t *testing.T) {
	sluiceOnly(t)
	node := harness.RunStandalone(t).Nodes[0]
	for range 20 {
		conn, err := net.Dial("tcp", node.HTTPAddr)
		if err != nil {
			t.Fatal(err)
		}
		node.Pause()
		_, _ = conn.Write([]byte("GET /healthz HTTP/1.0\r\n\r\n"))
		_ = conn.SetReadDeadline(time.Now().Add(3 * time.Millisecond))
		n, _ := conn.Read(make([]byte, 1))
		node.Resume()
		conn.Close()
		equal(t, "bytes from a paused node", n, 0)
	}
}
