package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"sluice/internal/id"
	"sluice/metadata"
)

// MembersPath answers a GET with a list of Member. A DELETE of a node id under it removes that member.
const MembersPath = "/api/v1/members"

// removeTimeout has room for an election, and for a change of leader after it.
const removeTimeout = 20 * time.Second

// Member is one of etcd's members.
type Member struct {
	Node    id.Node `json:"node,omitempty"` // none in an external etcd
	Name    string  `json:"name"`
	ID      string  `json:"id"`
	Addr    string  `json:"addr"`
	Learner bool    `json:"learner"`
	Leader  bool    `json:"leader"`
	Healthy bool    `json:"healthy"`
}

// members serves the routes of etcd's members, on a node of any role.
type members struct {
	store func() (*metadata.Store, error)
	audit func(*http.Request, error)
}

func (m members) list(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), nodeTimeout)
	defer cancel()
	var listed []metadata.EtcdMember
	store, err := m.store()
	if err == nil {
		listed, err = store.Members(ctx)
	}
	if err != nil {
		writeJSON(w, http.StatusServiceUnavailable, Problem{err.Error()})
		return
	}
	reply := make([]Member, len(listed))
	for i, e := range listed {
		reply[i] = Member{e.Node, e.Name, strconv.FormatUint(e.ID, 16), e.Addr, e.Learner, e.Leader, e.Healthy}
	}
	writeJSON(w, http.StatusOK, reply)
}

func (m members) remove(w http.ResponseWriter, r *http.Request) {
	node, err := strconv.ParseInt(r.PathValue("node"), 10, 32)
	if err != nil || node < 1 {
		writeJSON(w, http.StatusBadRequest, Problem{fmt.Sprintf("%q is not a node id", r.PathValue("node"))})
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), removeTimeout)
	defer cancel()
	store, err := m.store()
	if err == nil {
		err = store.RemoveMember(ctx, id.Node(node))
	}
	m.audit(r, err)
	switch _, refused := errors.AsType[metadata.MemberRefusedError](err); {
	case err == nil:
		w.WriteHeader(http.StatusNoContent)
	case refused:
		writeJSON(w, http.StatusConflict, Problem{err.Error()})
	case errors.Is(err, metadata.ErrNoMember):
		writeJSON(w, http.StatusNotFound, Problem{err.Error()})
	default:
		writeJSON(w, http.StatusServiceUnavailable, Problem{err.Error()})
	}
}
