package simvllm

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
)

const patchName = "patch-%012d.safetensors"

// transfer is the state of vLLM's sparse_disk, under Server.mu, which every route here needs.
type transfer struct {
	source  string            // the folder of the last reload, from which a host copy is built
	tensors map[string]tensor // those being served, once something was loaded

	patchDir string // "" until it is initialised
	base     int
	loaded   int       // the newest version ever applied
	copy     *hostCopy // a reload leaves it as it is
	updating bool
	written  bool // in this update
}

type hostCopy struct {
	version int
	weights string
	tensors map[string]tensor
}

// Tensors returns the bytes of each tensor that was last reloaded or patched.
func (s *Server) Tensors() map[string][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := map[string][]byte{}
	for name, t := range s.engine.tensors {
		all[name] = t.data
	}
	return all
}

// failed is how vLLM reports whatever a worker raises.
func failed(format string, args ...any) reply {
	return refuse(http.StatusInternalServerError, nil, format, args...)
}

type patchRequest struct {
	Init struct {
		Dir  string `json:"patch_dir"`
		Base int    `json:"base_version"`
	} `json:"init_info"`
	Update struct{ Version int } `json:"update_info"`
}

func (s *Server) initPatches(_ *exchange, r patchRequest) reply {
	t := &s.engine.transfer
	switch {
	case !s.o.SparseDisk:
		return failed("weight transfer is not configured")
	case t.patchDir == "":
		t.loaded = r.Init.Base
	case t.base != r.Init.Base:
		return failed("this server started from version %d", t.base)
	}
	t.patchDir, t.base, t.copy = r.Init.Dir, r.Init.Base, nil
	return ok(fields{"message": "Weight transfer initialized"})
}

func (s *Server) startUpdate(x *exchange) reply {
	t := &s.engine.transfer
	switch {
	case !s.o.SparseDisk:
		return failed("weight transfer is not configured")
	case t.updating:
		return failed("a weight update is already active")
	}
	if refusal, allowed := s.beginLoad(x, "a patch"); !allowed {
		return refusal
	}
	t.updating, t.written = true, false
	return ok(fields{"message": "Weight update started"})
}

func (s *Server) update(x *exchange, r patchRequest) reply {
	t := &s.engine.transfer
	if !t.updating {
		return failed("no weight update was started")
	}
	t.updating = false // any failure ends it
	if refusal, allowed := s.beginLoad(x, "a patch"); !allowed {
		return refusal
	}
	if t.patchDir == "" {
		return failed("the weight transfer is not initialized")
	}
	if t.copy == nil {
		if _, err := os.Stat(t.source); err != nil {
			return failed("%v", err)
		}
		t.copy = &hostCopy{t.base, t.source, readTensors(t.source)}
	}
	if newest := max(t.loaded, t.copy.version); r.Update.Version < newest {
		return failed("this server has applied version %d, newer than %d", newest, r.Update.Version)
	}
	for c := t.copy; c.version < r.Update.Version; c.version++ {
		path := filepath.Join(t.patchDir, fmt.Sprintf(patchName, c.version+1))
		tensors, err := patched(c.tensors, path)
		if err != nil {
			return failed("%s: %v", path, err)
		}
		c.weights, c.tensors = successor(c.weights, path), tensors
	}
	s.engine.weights, t.tensors, t.loaded = t.copy.weights, t.copy.tensors, t.copy.version
	t.updating, t.written = true, true
	return ok(fields{"message": "Weights updated"})
}

// successor names patched weights. Patch N, as named at the end of any links,
// makes the folder N of the folder N-1, and a name that no folder has of any other.
// An empty patch that is no link only fills a number.
func successor(weights, patch string) string {
	target, _ := filepath.EvalSymlinks(patch) // it was just read
	_, metadata, _ := readSafetensors(patch)
	_, noLink := os.Readlink(patch)
	var n int
	if _, err := fmt.Sscanf(filepath.Base(target), patchName, &n); err != nil || noLink != nil && metadata["patches"] == "[]" {
		return weights
	}
	if filepath.Base(weights) != strconv.Itoa(n-1) {
		return fmt.Sprint(weights, "+patch", n)
	}
	return filepath.Join(filepath.Dir(weights), strconv.Itoa(n))
}

func (s *Server) finishUpdate(x *exchange) reply {
	t := &s.engine.transfer
	if !t.updating {
		return failed("no weight update was started")
	}
	t.updating = false
	if !t.written || x.fault == HalfLoad {
		return failed("the update is not complete")
	}
	s.engine.unusable = ""
	return ok(fields{"message": "Weight update finished"})
}

func (s *Server) checksums(*exchange) reply {
	sums := fields{}
	for name, t := range s.engine.tensors {
		sums["dp0:pp0:pcp0:tp0:"+name] = fmt.Sprintf("%x", sha256.Sum256(t.data))
	}
	return ok(fields{"checksums": sums})
}
