package reliability

import "time"

// sent is a datagram in the sender's window, with the state of its repair.
type sent[ID comparable] struct {
	datagram []byte

	wanted, repaired bool
	target           *remote[ID] // of the wanted or last repair; nil for the group
	repairedAt       Time
	followedBy       Seq // the first new datagram after the last repair
}

// request queues the repairs that a report asks for.
//
// A repair goes by unicast where the sender knows that only one receiver lacks
// it, which spares the rest, and reaches one that multicast does not. In a crowd
// a NAK stands for those it suppressed, so the first repair goes to the group.
func (s *Sender[ID]) request(now Time, r *remote[ID], report *Report) {
	forCrowd := len(s.receivers) > crowd && !r.loose && !r.lossy
	for _, missing := range report.Missing {
		for seq := max(missing.From, s.oldest); seq < missing.To; seq++ {
			slot := s.window.at(seq)
			covered := slot.target == nil || slot.target == r
			switch {
			case slot.wanted:
				if !covered {
					slot.target = nil
				}
				continue
			case !slot.repaired && forCrowd, slot.repaired && !covered:
				slot.target = nil
			case slot.repaired && s.crossed(now, r, report, slot):
				continue
			default:
				slot.target = r
			}
			slot.wanted = true
			s.wanted = append(s.wanted, seq)
		}
	}
}

// crossed reports whether a NAK was written while the last repair was still on
// its way. Data sent after the repair shows that, however long the queues are.
// If there is none, the round trip has to do.
func (s *Sender[ID]) crossed(now Time, r *remote[ID], report *Report, slot *sent[ID]) bool {
	return report.Highest <= slot.followedBy &&
		(s.next > slot.followedBy || now-slot.repairedAt < r.roundTrip+time.Millisecond)
}

// repair resends up to count datagrams.
func (s *Sender[ID]) repair(now Time, count int) {
	done := 0
	for ; done < len(s.wanted) && len(s.out.Repairs) < count; done++ {
		if s.wanted[done] < s.oldest {
			continue
		}
		slot := s.window.at(s.wanted[done])
		slot.wanted, slot.repaired, slot.repairedAt, slot.followedBy = false, true, now, s.next
		repair := Addressed[ID, []byte]{Packet: slot.datagram}
		if slot.target != nil {
			repair.To = slot.target.id
		}
		s.out.Repairs = append(s.out.Repairs, repair)
	}
	s.wanted = append(s.wanted[:0], s.wanted[done:]...)
}
