// Package verdict judges a canary against its baseline by what their users got. It
// has no clock and does no I/O, so it runs in simulation as it does in a router.
// docs/verdict.md says what is judged.
//
// # The test
//
// The unit of evidence is the user, that is, the sticky key: users are what a split
// assigns at random, and the calls of one user are not independent. Each user gives a
// value Y from 0 to 1. With p the canary's share and m the mean so far, let D be (Y-m)/p
// on the canary and (m-Y)/(1-p) on the baseline. Its mean is the canary's excess.
//
// The test bets on D, scaled so that a bet cannot lose more than its stake. If the canary
// is no worse, the chance that the wealth ever grows a times is at most 1/a (Ville's
// inequality), however often it is read. One bet is that the canary does harm. Another is
// that its excess is under the tolerance, or under a quarter of the rate if that is more,
// and it passes at odds of 20. A bet on speed must hold those odds to the end of the step,
// since quick calls are heard of before slow ones.
//
// The first finding of harm drops the evidence, and skips a twentieth of the interval, at
// least a second. It skips only that second if nearly every call fails. A second finding
// convicts. That one alone keeps within the risk, which is shared among the steps and the
// watch, signals and canaries. It needs 20 harmed users, or else 3 who are spread over a
// second and make an excess of half the tolerance.
//
// A user enters each bet once, so late harm is found by separate bets on blocks of their
// calls that double in length. Fresh bets also begin eight times an interval.
//
// An inquest is opened by a cumulative sum over calls, which spends no risk. After the same
// skip it bets on fresh draws only: the split's, once for each user, and a second look's, on
// the first call of each turn. Inquests share half of the risk, and each has less than the
// last, so the number of slices does not matter.
//
// Scores use the same bets between each pair of revisions. The shadow bets, for each path, on
// the canary's copy differing more often than the baseline's, and for each route, on its
// differing at more paths.
package verdict
