package proxy

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"sluice/internal/buffers"
)

const (
	// A connection waits with a small buffer each way, and has a large one while bytes are flowing.
	idleBytes = 4 << 10
	busyBytes = 64 << 10
	// stallTimeout is how long either end may take none of what the other has sent.
	// A silent client is the gateway's to notice, by its pings.
	stallTimeout = time.Minute
	drainTimeout = time.Second
)

// splice sends the gateway the client's first frame, and carries bytes both ways until either ends. It closes gateway.
func splice(ctx context.Context, client, gateway net.Conn, first []byte) {
	closeGateway := func() { _ = gateway.Close() }
	defer closeGateway()
	defer context.AfterFunc(ctx, closeGateway)()
	if client.SetReadDeadline(time.Time{}) != nil || send(gateway, first) != nil {
		return
	}
	var down sync.WaitGroup
	down.Go(func() {
		carry(client, gateway)
		closeGateway()
		if half, ok := client.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite() // fails only if the client has gone
		}
		_ = client.SetReadDeadline(time.Now().Add(drainTimeout)) // likewise
	})
	if sourceEnded := carry(gateway, client); !sourceEnded {
		// A close with bytes unread would reset the gateway's last words.
		_ = client.SetReadDeadline(time.Now().Add(drainTimeout))
		_, _ = io.Copy(io.Discard, client)
	}
	closeGateway()
	_ = client.Close() // ends a write to it
	down.Wait()
}

// carry copies until it fails, and reports whether that was in reading.
func carry(to, from net.Conn) (sourceEnded bool) {
	for size := idleBytes; ; {
		buffer := buffers.Get(size)
		n, err := from.Read(buffer.B)
		failed := n > 0 && send(to, buffer.B[:n]) != nil
		buffer.Release()
		if failed || err != nil {
			return !failed
		}
		if size = idleBytes; n >= idleBytes {
			size = busyBytes
		}
	}
}

func send(to net.Conn, p []byte) error {
	if err := to.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
		return err
	}
	_, err := to.Write(p)
	return err
}
