package fluxmem

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/memroll/memroll/internal/memory/memfile"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
)

// No vector is saved: texts are embedded when a graph is opened, so a graph
// works with any embedder, and no vector can be stale or outlive its text.
var format = memfile.Format{Kind: "fluxmem", Version: 1, Schema: `
	CREATE TABLE nodes (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
	CREATE TABLE tasks (key TEXT PRIMARY KEY, body TEXT NOT NULL);
	CREATE TABLE head (one INTEGER PRIMARY KEY, body TEXT NOT NULL);`}

// Graph is the nodes of one task's memory, or of many training tasks. Each
// change is one transaction of its file. It is safe for concurrent use.
type Graph struct {
	path string
	file *memfile.File // nil if the graph is not saved

	mu    sync.Mutex
	nodes map[int]*Node
	tasks map[string]Task
	head  head
}

type head struct {
	// Documents are those of one task's memory.
	Documents []memsys.Document `json:"documents,omitempty"`
	// Settings are set only in a graph of training tasks, and decided its episodes.
	Settings map[string]string `json:"settings,omitempty"`
	// Finished says that Stage III has ended since the last node was added.
	Finished bool `json:"finished,omitempty"`
	// Forgotten has the keys of the training tasks that were forgotten.
	Forgotten []string `json:"forgotten,omitempty"`
}

// Task is what a graph knows of a training task.
type Task struct {
	// Key follows from the task's content, and ID is what its file calls it.
	Key string `json:"key"`
	ID  string `json:"id"`
	// Questions and Sessions are digests, by which an overlap is found.
	Questions []string `json:"questions,omitempty"`
	Sessions  []string `json:"sessions,omitempty"`
	// Played are the numbers of the questions that have had an episode.
	Played []int `json:"played,omitempty"`
	// Closed says that text was forgotten from it, which playing on could bring back.
	Closed bool `json:"closed,omitempty"`
}

// Create opens the graph at path, or a new one. With no path it is not saved.
func Create(ctx context.Context, path string) (*Graph, error) {
	return open(ctx, path, true)
}

// Load opens a graph that must exist.
func Load(ctx context.Context, path string) (*Graph, error) { return open(ctx, path, false) }

func open(ctx context.Context, path string, create bool) (g *Graph, err error) {
	g = &Graph{path: path, nodes: map[int]*Node{}, tasks: map[string]Task{}}
	if path == "" && create {
		return g, nil
	}
	g.file, err = memfile.Open(ctx, path, format, create, g.load)
	if err != nil {
		return nil, err
	}
	return g, nil
}

// load reads the file, and checks what the rest of the package takes for granted. A
// task's memory may refer to nodes of the consolidated graph, which refers only to its own.
func (g *Graph) load(tx *memfile.Tx) {
	rows(tx, "nodes", func(n Node) { g.nodes[n.ID] = &n })
	rows(tx, "tasks", func(t Task) { g.tasks[t.Key] = t })
	rows(tx, "head", func(h head) { g.head = h })
	for _, n := range g.sorted() {
		sound := strings.TrimSpace(n.Text) != "" && slices.Contains([]Layer{Semantic, Episodic, Procedural}, n.Layer) &&
			(n.Layer == Episodic && n.Of == 0) == (n.Episode != nil)
		if g.trained() {
			sound = sound && (n.Layer == Procedural) == (n.Skill != nil) &&
				!slices.ContainsFunc(n.parents(), func(id int) bool { return g.nodes[id] == nil })
		}
		if !sound {
			tx.Damaged("node %d lacks a part, or has an edge to no node", n.ID)
		}
	}
}

func rows[T any](tx *memfile.Tx, table string, take func(T)) {
	tx.Rows(table, "rowid, body", func(_ int, columns [][]byte) error {
		var value T
		err := json.Unmarshal(columns[0], &value)
		take(value)
		return err
	})
}

// parents are the nodes that n was derived from.
func (n *Node) parents() []int {
	all := slices.Clone(n.From)
	if n.Of != 0 {
		all = append(all, n.Of)
	}
	if n.Episode != nil {
		all = append(all, n.Episode.Ground...)
	}
	if n.Skill != nil {
		all = append(all, n.Skill.Members...)
	}
	return all
}

// Close frees the graph's file.
func (g *Graph) Close() error { return g.file.Close() }

func (g *Graph) trained() bool { return g.head.Settings != nil }

func (g *Graph) sorted() []*Node { return slices.SortedFunc(maps.Values(g.nodes), byID) }

// Nodes returns every node, by id.
func (g *Graph) Nodes() []*Node {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.sorted()
}

// Tasks returns the training tasks, by key.
func (g *Graph) Tasks() []Task {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.SortedFunc(maps.Values(g.tasks), func(a, b Task) int { return strings.Compare(a.Key, b.Key) })
}

// Forgotten reports whether the training task with that key was forgotten, and so must not be played again.
func (g *Graph) Forgotten(key string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Contains(g.head.Forgotten, key)
}

// change is one transaction.
type change struct {
	put       []*Node
	drop      []int
	putTasks  []Task
	dropTasks []string
	// head, unless nil, edits a copy of the graph's.
	head func(*head)
	// erase leaves no byte of what is dropped in the file.
	erase bool
}

func unfinish(h *head) { h.Finished = false }

// save is commit for a caller that does not hold g.mu.
func (g *Graph) save(ctx context.Context, c change) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.commit(ctx, c)
}

// commit needs g.mu. After an error the graph is as it was.
func (g *Graph) commit(ctx context.Context, c change) error {
	c.put = slices.DeleteFunc(slices.Clone(c.put), func(n *Node) bool { return g.nodes[n.ID] != nil })
	next := g.head
	if c.head != nil {
		c.head(&next)
	}
	write := g.file.Update
	if c.erase {
		write = g.file.Erase
	}
	if err := write(ctx, func(tx *memfile.Tx) { c.write(tx, next) }); err != nil {
		return err
	}
	for _, id := range c.drop {
		delete(g.nodes, id)
	}
	for _, n := range c.put {
		g.nodes[n.ID] = n
	}
	for _, key := range c.dropTasks {
		delete(g.tasks, key)
	}
	for _, t := range c.putTasks {
		g.tasks[t.Key] = t
	}
	g.head = next
	return nil
}

func (c change) write(tx *memfile.Tx, next head) {
	for _, id := range c.drop {
		tx.Exec("DELETE FROM nodes WHERE id = ?", id)
	}
	for _, n := range c.put {
		tx.Exec("REPLACE INTO nodes VALUES (?, ?)", n.ID, tx.JSON(n))
	}
	for _, key := range c.dropTasks {
		tx.Exec("DELETE FROM tasks WHERE key = ?", key)
	}
	for _, t := range c.putTasks {
		tx.Exec("REPLACE INTO tasks VALUES (?, ?)", t.Key, tx.JSON(t))
	}
	if c.head != nil {
		tx.Exec("REPLACE INTO head VALUES (1, ?)", tx.JSON(next))
	}
}

// Train makes g a graph of training tasks that are played under the settings,
// or checks that it is one.
func (g *Graph) Train(ctx context.Context, settings map[string]string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case !g.trained() && len(g.nodes)+len(g.head.Documents) > 0:
		return fault.Inputf("%s is the memory of one task, not a graph of training tasks; give another path", g.path)
	case !g.trained() || len(g.tasks) == 0:
		return g.commit(ctx, change{head: func(h *head) { h.Settings, h.Finished = settings, false }})
	}
	var differ []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if was := g.head.Settings[key]; was != settings[key] {
			differ = append(differ, fmt.Sprintf("%s was %q and is %q", key, was, settings[key]))
		}
	}
	if len(differ) > 0 {
		return fault.Inputf("%s was made under other settings: %s; set them back, or give another path", g.path, strings.Join(differ, ", "))
	}
	return nil
}

// Add stores how a question of a training task went.
func (g *Graph) Add(ctx context.Context, t Task, o Outcome, right bool) error {
	o.episode.Verdict = Wrong
	if right {
		o.episode.Verdict = Right
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	t.Played = append(slices.Clone(g.tasks[t.Key].Played), o.asked)
	slices.Sort(t.Played)
	return g.commit(ctx, change{put: append(slices.Clip(o.shown), o.node()), putTasks: []Task{t}, head: unfinish})
}
