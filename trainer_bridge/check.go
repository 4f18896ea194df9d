package trainer_bridge

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/memroll/memroll/trajectory"
)

// MaxLogprob is the highest logprob that a batch file takes. It leaves room for
// a server's rounding of a certain token, whose logprob is 0.
const MaxLogprob = 1e-3

// checkGroup returns the first thing in g that a trainer would take as it is
// and get wrong.
func checkGroup(g trajectory.Group, m Metadata) error {
	switch {
	case g.ID == "" || g.TaskID == "":
		return fmt.Errorf("the group at place %d lacks a group id or a task id", g.Place)
	case g.Place < 0:
		return fmt.Errorf("group %q: its place, %d, is negative", g.ID, g.Place)
	case len(g.Members) < 2:
		return fmt.Errorf("group %q: a group needs at least 2 members to compare, and it has %d", g.ID, len(g.Members))
	}
	if n := countIDs(g); n > maxIDs {
		return fmt.Errorf("group %q: it has %d token ids, and a group can hold %d; use fewer members or shorter tasks", g.ID, n, maxIDs)
	}
	prefixes := sharedPrefixes{}
	for i, member := range g.Members {
		if err := checkMember(member, m); err != nil {
			return fmt.Errorf("group %q, member %d: %w", g.ID, i, err)
		}
		for j := range member.Steps {
			s := &member.Steps[j]
			err := checkStep(s, m)
			if err == nil {
				err = checkLoss(s, member.StepAdvantage(j), m)
			}
			if err == nil {
				err = prefixes.add(s)
			}
			if err != nil {
				return fmt.Errorf("group %q, member %d, step %d: %w", g.ID, i, j, err)
			}
		}
	}
	return nil
}

func checkMember(t trajectory.Trajectory, m Metadata) error {
	switch {
	case len(t.Steps) == 0:
		return errors.New("it has no steps")
	case !finite(t.Reward) || !finite(t.Advantage):
		return fmt.Errorf("reward %v and advantage %v must be finite", t.Reward, t.Advantage)
	case t.StepAdvantages == nil:
		return nil
	case !m.hasStepAdvantages():
		return errors.New("its steps have advantages of their own, and the metadata names no credit or phase")
	case len(t.StepAdvantages) != len(t.Steps) || slices.ContainsFunc(t.StepAdvantages, func(a float64) bool { return !finite(a) }):
		return fmt.Errorf("its %d steps need a finite advantage each, and have %v", len(t.Steps), t.StepAdvantages)
	}
	return nil
}

// maxIDs keeps a group within what a [Reader] opens.
const maxIDs = maxBuffer / 4

func countIDs(g trajectory.Group) (n int) {
	for _, member := range g.Members {
		for i := range member.Steps {
			n += len(member.Steps[i].PromptIDs) + len(member.Steps[i].CompletionIDs)
		}
	}
	return n
}

func checkStep(s *trajectory.Step, m Metadata) error {
	chat := m.API == apiChat
	switch {
	case len(s.CompletionIDs) != len(s.Logprobs):
		return fmt.Errorf("%d completion ids but %d logprobs", len(s.CompletionIDs), len(s.Logprobs))
	case chat && len(s.CompletionIDs) > 0:
		return errors.New("it has completion ids, which the chat API does not give")
	case !chat && len(s.PromptIDs) == 0:
		return errors.New("it has no prompt ids")
	case !chat && !s.ByAnswerer && len(s.CompletionIDs) == 0 && s.Completion != "":
		return errors.New("it has a completion but no completion ids")
	case s.Phase == "":
		return errors.New("it has no phase")
	case s.PolicyVersion < 0:
		return fmt.Errorf("policy version %d is negative", s.PolicyVersion)
	case s.SharedPrefixLen < 0 || s.SharedPrefixLen > len(s.PromptIDs):
		return fmt.Errorf("a shared prefix of %d ids does not fit a prompt of %d", s.SharedPrefixLen, len(s.PromptIDs))
	case !fitsInt32(s.Chunk) || !fitsInt32(s.PrefixID) || !fitsInt32(s.MaxTokens) || !fitsInt32(s.StoreSize):
		return errors.New("its chunk, prefix id, token budget or store size does not fit 32 bits")
	case anyNegative(s.PromptIDs[s.SharedPrefixLen:]) || anyNegative(s.CompletionIDs):
		return errNegativeID
	}
	for i, p := range s.Logprobs {
		if !(p <= MaxLogprob && p >= -math.MaxFloat32) {
			return fmt.Errorf("logprob %d is %v; it must be finite and not positive", i, p)
		}
	}
	for _, hit := range s.Retrieved {
		if !finite(float64(hit.Score)) || !fitsInt32(hit.ID) {
			return fmt.Errorf("retrieved entry %d with score %v cannot be stored", hit.ID, hit.Score)
		}
	}
	return nil
}

// checkLoss keeps a step that carries no loss from looking like one that does.
func checkLoss(s *trajectory.Step, advantage float64, m Metadata) error {
	switch {
	case s.ByAnswerer != m.byAnswerer(s.Phase):
		return errors.New("the step and the metadata disagree on whether an answerer wrote it")
	case s.ByAnswerer && len(s.CompletionIDs) > 0:
		return errors.New("it has completion ids, though the answerer wrote it")
	case m.Phase != "" && m.Phase != string(s.Phase) && advantage != 0:
		return fmt.Errorf("its advantage is %v, though only the phase %s carries loss", advantage, m.Phase)
	}
	return nil
}

var errNegativeID = errors.New("it has a negative token id")

// sharedPrefixes holds the longest prefix seen under each prefix id.
// Comparing bytes here, and bits in anyNegative, saves about 7% of BenchmarkGroup's write.
type sharedPrefixes map[int][]int32

func (known sharedPrefixes) add(s *trajectory.Step) error {
	longest, own := known[s.PrefixID], s.PromptIDs[:s.SharedPrefixLen]
	n := min(len(longest), len(own))
	if !bytes.Equal(arrow.GetBytes(longest[:n]), arrow.GetBytes(own[:n])) {
		return fmt.Errorf("its first %d prompt ids differ from those of an earlier step with prefix id %d", n, s.PrefixID)
	}
	if anyNegative(own[n:]) {
		return errNegativeID
	}
	if len(own) > n {
		known[s.PrefixID] = own
	}
	return nil
}

func anyNegative(ids []int32) bool {
	var bits int32
	for _, id := range ids {
		bits |= id
	}
	return bits < 0
}

func fitsInt32(n int) bool { return n == int(int32(n)) }
