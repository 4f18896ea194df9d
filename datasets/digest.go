package datasets

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"hash"
	"strconv"
	"time"

	"github.com/memroll/memroll/task"
)

// digest stands for a text in an index. 128 bits make a collision negligible.
type digest [16]byte

func digestOf(parts ...string) digest {
	b := make([]byte, 0, 2048)
	for _, p := range parts {
		b = appendPart(b, p)
	}
	sum := sha256.Sum256(b)
	return digest(sum[:])
}

// appendPart gives the length first, so that moving a boundary changes the hash.
func appendPart(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// digestDocument covers all of d but its id.
func digestDocument(d task.Document) digest {
	return digestOf(d.Title, d.Text, d.Time.Format(time.RFC3339Nano), d.Speaker, d.Session)
}

func digestAll(documents []task.Document) []digest {
	digests := make([]digest, len(documents))
	for i, d := range documents {
		digests[i] = digestDocument(d)
	}
	return digests
}

// hashTask adds t to h. It takes the documents' content as digests and only
// their ids from t, so that built tasks can be hashed without reading their text.
func hashTask(h hash.Hash, t task.Task, documents []digest) {
	questions, _ := json.Marshal(t.Questions) // strings cannot fail
	b := appendPart(appendPart(appendPart(nil, t.ID), t.Dataset), string(questions))
	b = binary.AppendUvarint(b, uint64(len(documents)))
	for i, d := range t.Documents {
		b = appendPart(b, d.ID)
		b = append(b, documents[i][:]...)
	}
	if !task.BuiltIn(t.Env) {
		b = appendPart(appendPart(b, t.Env), string(t.Fields))
	}
	if len(t.Withdrawn) > 0 {
		withdrawn, _ := json.Marshal(t.Withdrawn) // strings cannot fail
		b = appendPart(b, string(withdrawn))
	}
	h.Write(b)
}

// contentID names a task after its content, so that tasks from different files
// or seeds can be mixed without their ids colliding.
func contentID(dataset string, questions []task.Question, documents []digest) string {
	h := sha256.New()
	_ = json.NewEncoder(h).Encode(questions) // strings cannot fail
	for i := range documents {
		h.Write(documents[i][:])
	}
	return cmp.Or(dataset, "task") + "-" + hex.EncodeToString(h.Sum(nil)[:8])
}

// documentID names a document after its position, which says nothing about it.
func documentID(i int) string { return "d" + strconv.Itoa(i+1) }
