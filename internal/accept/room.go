package accept

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	// minShare is how many strangers a host may have however small the room, as one client opens several at once.
	minShare = 16
	// grace is how long a stranger is safe from newcomers of its own host, so that
	// in a rush of honest clients some get through.
	grace = time.Second
)

// Room bounds a server's connections. Until one has logged in it is a stranger:
//
//   - One host's strangers take at most a quarter of the room.
//   - In a full room a newcomer takes the seat of the oldest stranger of the host that has most.
//
// So only clients that have logged in can keep the clients of another host out.
type Room struct {
	limit, share int

	mu        sync.Mutex // guards the rest, and every Seat
	taken     int
	arrivals  uint64
	strangers map[netip.Addr]*list.List // of *Seat, the oldest first; none is empty
}

// Seat is a connection's place in a Room.
type Seat struct {
	room    *Room
	conn    net.Conn
	host    netip.Addr
	entered time.Time
	arrival uint64

	waiting *list.Element // nil once it is no stranger
	left    bool
}

// NewRoom has limit seats.
func NewRoom(limit int) *Room {
	return &Room{limit: limit, share: max(limit/4, minShare), strangers: map[netip.Addr]*list.List{}}
}

// Enter seats a stranger, or returns nil. It reports whether it closed another's connection to do so.
func (r *Room) Enter(conn net.Conn) (seat *Seat, displaced bool) {
	seat = &Seat{room: r, conn: conn, host: hostOf(conn), entered: time.Now()}
	loser, ok := r.seat(seat)
	if !ok {
		return nil, false
	}
	if loser != nil {
		Abort(loser.conn)
	}
	return seat, loser != nil
}

func (r *Room) seat(s *Seat) (loser *Seat, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	own := r.strangers[s.host]
	if own == nil {
		own = list.New()
	}
	if overShare := own.Len() >= r.share; overShare || r.taken >= r.limit {
		most := own
		if !overShare {
			for _, others := range r.strangers {
				// Of hosts with as many, the oldest stranger goes, and not one that has had no time to log in.
				if others.Len() > most.Len() || most != own && others.Len() == most.Len() && oldest(others).arrival < oldest(most).arrival {
					most = others
				}
			}
		}
		if most.Len() == 0 {
			return nil, false
		}
		if loser = oldest(most); most == own && s.entered.Sub(loser.entered) < grace {
			return nil, false
		}
		loser.leave()
	}
	r.taken++
	r.arrivals++
	s.arrival = r.arrivals
	s.waiting, r.strangers[s.host] = own.PushBack(s), own
	return loser, true
}

func oldest(strangers *list.List) *Seat { return strangers.Front().Value.(*Seat) }

// Taken is how many seats are.
func (r *Room) Taken() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.taken
}

// LoggedIn makes the seat the connection's own, unless it has lost it already.
func (s *Seat) LoggedIn() {
	s.room.mu.Lock()
	defer s.room.mu.Unlock()
	s.stopWaiting()
}

// Leave frees the seat. It may be called again.
func (s *Seat) Leave() {
	s.room.mu.Lock()
	defer s.room.mu.Unlock()
	s.leave()
}

func (s *Seat) leave() {
	if s.stopWaiting(); !s.left {
		s.left = true
		s.room.taken--
	}
}

func (s *Seat) stopWaiting() {
	if s.waiting == nil {
		return
	}
	own := s.room.strangers[s.host]
	if own.Remove(s.waiting); own.Len() == 0 {
		delete(s.room.strangers, s.host)
	}
	s.waiting = nil
}

// hostOf takes an IPv6 /64 for one host, since a machine commonly has all of it.
func hostOf(conn net.Conn) netip.Addr {
	host := remoteOf(conn).Addr()
	if relayed, ok := conn.(*Relayed); ok {
		host = relayed.Origin.Remote.Addr()
	}
	if host.Is6() {
		return netip.PrefixFrom(host, 64).Masked().Addr()
	}
	return host
}

// Abort closes a connection at once, without TLS's farewell, which can block.
func Abort(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close() // nothing more is owed to the other end
}
