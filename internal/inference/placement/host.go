package placement

import "fmt"

// hostTensors are the copies of weights and optimizer state that a plan is sure to have on the host at once.
func (r *Request) hostTensors(p *Plan) (uses Uses) {
	m, t := &r.Policy, r.Training
	if copies := r.replicasCopies(p); copies > 0 {
		uses = append(uses, Use{"the replicas' weights", copies})
	}
	if p.Trainer == nil {
		return uses
	}
	// Values and moments wait there during sampling, or to be written.
	waiting := 12 * t.trained(m)
	if t.Colocated {
		waiting += t.frozen(m)
	}
	return append(uses, Use{"the trainer's weights and optimizer", Bytes(waiting)}, Use{"a checkpoint", Bytes(t.width() * t.trained(m))})
}

// replicasCopies is what replicas keep on the host, to patch it or to wake from it.
func (r *Request) replicasCopies(p *Plan) (total Bytes) {
	for _, s := range p.Replicas {
		if s.needs.patches || s.needs.sleep && s.needs.adapterRank > 0 {
			total += r.Policy.served()
		}
	}
	return total
}

// hostMemory is the most that a plan's processes keep on the host.
func (r *Request) hostMemory(p *Plan) Bytes {
	const process = 4 * GB // Python, PyTorch and CUDA's libraries
	m, t := &r.Policy, r.Training
	total := r.hostTensors(p).Total()
	for _, s := range p.Replicas {
		total += process * Bytes(len(s.GPUs))
	}
	if p.Embedder != nil {
		total += process
	}
	if p.Trainer == nil {
		return total
	}
	// The starting weights, and the checkpoint that the next is compared with.
	total += process*Bytes(len(p.Trainer.GPUs)) + Bytes(t.width()*(m.Parameters+t.trained(m)))
	if t.Colocated { // pinned memory comes in powers of two
		total += Bytes(12*t.trained(m)+t.frozen(m)) / 2
	}
	return total
}

// fitHost gives up patches where the host is short of memory. It refuses only what
// is sure not to fit, as the rest of the sum is an allowance.
func (r *Request) fitHost(p *Plan) *misfit {
	p.HostMemory = r.hostMemory(p)
	if r.HostMemory == 0 || p.HostMemory <= r.HostMemory {
		return nil
	}
	if copies := r.replicasCopies(p); copies > max(GB, r.HostMemory/10) && p.Replicas[0].needs.patches {
		for i := range p.Replicas {
			p.Replicas[i].needs.patches = false
		}
		p.Notes = append(p.Notes, fmt.Sprintf("the replicas reload whole checkpoints, which is slower: with patches the host would need %v GB, and it has %v", p.HostMemory, r.HostMemory))
		p.HostMemory -= copies
	}
	if sure := r.hostTensors(p); sure.Total() > r.HostMemory {
		return &misfit{fmt.Sprintf("the host needs at least %v and has %v", sure, r.HostMemory), 0}
	}
	if p.HostMemory > r.HostMemory {
		p.Notes = append(p.Notes, fmt.Sprintf("the host has %v GB of memory, and may run out: the plan counts up to %v", r.HostMemory, p.HostMemory))
	}
	return nil
}
