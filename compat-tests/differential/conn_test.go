package differential

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const patience = 20 * time.Second

var errClosed = errors.New("the server closed the connection")

// conn sends exactly what it is given, and dials again after it was closed.
type conn struct {
	addr   string
	socket net.Conn
}

func (c *conn) close() {
	if c.socket != nil {
		_ = c.socket.Close()
		c.socket = nil
	}
}

func (c *conn) call(req kmsg.Request) (kmsg.Response, error) {
	if err := c.send(req); err != nil {
		return nil, err
	}
	return c.receive(req)
}

func (c *conn) send(req kmsg.Request) (err error) {
	if c.socket == nil {
		if c.socket, err = net.Dial("tcp", c.addr); err != nil {
			return err
		}
	}
	_ = c.socket.SetDeadline(time.Now().Add(patience))
	_, err = c.socket.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("differential")).AppendRequest(nil, req, 1))
	return err
}

func (c *conn) receive(req kmsg.Request) (kmsg.Response, error) {
	var size [4]byte
	if _, err := io.ReadFull(c.socket, size[:]); errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		c.close()
		return req.ResponseKind(), errClosed
	} else if err != nil {
		return nil, err
	}
	frame := make([]byte, binary.BigEndian.Uint32(size[:]))
	if _, err := io.ReadFull(c.socket, frame); err != nil {
		return nil, err
	}
	resp, body := req.ResponseKind(), frame[4:]
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	if err := resp.ReadFrom(body); err != nil {
		return nil, fmt.Errorf("decoding the reply: %w", err)
	}
	return resp, nil
}
