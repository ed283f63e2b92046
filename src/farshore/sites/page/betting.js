// The arithmetic of targets/betting.py and targets/measuring.py. `plan` is what `SequentialTest.plan` returns.

const sum = values => values.reduce((total, value) => total + value, 0);
const filled = (count, make) => Array.from({length: count}, (_, place) => make(place));

/** One side's `lower_bounds`. It keeps its capital, so that a further label costs one turn. */
class Gambler {
  constructor(plan, bets, groups, floor) {
    Object.assign(this, {plan, groups, played: [], bounds: [], first: 0, remaining: plan.totalWeight});
    this.candidates = filled(plan.steps + 1, step => Math.sin(Math.PI / 2 * step / plan.steps) ** 2);
    this.means = this.candidates.slice(1);
    this.stakes = bets.map(([gap]) =>
      this.means.map(mean => Math.min(gap / Math.max(mean * (1 - mean), 1e-12), plan.largestStake / (mean - floor))));
    this.accounts = filled(groups, () => ({
      logCapital: bets.map(([, share]) => new Float64Array(plan.steps).fill(Math.log(share))),
      seenSum: 0, seenCount: 0, sums: 0, counts: 0,
    }));
  }

  continuesWith(draws, groups) {
    const same = ({value, group}, turn) => draws[turn]?.value === value && draws[turn].group === group;
    return groups === this.groups && this.played.every(same);
  }

  play(draw) {
    const {means} = this, weight = this.plan.weights[this.played.length];
    this.accounts.forEach((account, group) => {
      account.sums += account.seenSum / this.remaining;
      account.counts += account.seenCount / this.remaining;
      if (draw.group >= 0 && draw.group !== group) return;
      account.logCapital.forEach((capital, bet) => {
        for (let m = this.first; m < means.length; m++) {
          capital[m] += Math.log1p(this.stakes[bet][m] * (draw.value - means[m]) / weight);
        }
      });
      account.seenSum += draw.value;
      account.seenCount += 1;
    });
    this.remaining -= weight;
    const due = this.played.push(draw) % this.groups === 0;
    this.bounds.push(Math.max(this.bounds.at(-1) ?? 0, due ? this.look() : 0));
  }

  capital({logCapital, sums, counts}, m) {
    const parts = logCapital.map((each, bet) => each[m] + this.stakes[bet][m] * (sums - counts * this.means[m]));
    return sum(parts.map(part => Math.exp(Math.max(-300, Math.min(part, 300)))));
  }

  look() {
    const {plan, candidates} = this;
    if (this.groups === 1) {
      const open = this.means.findIndex((_, m) => m >= this.first && this.capital(this.accounts[0], m) < 1 / plan.risk);
      return candidates[this.first = Math.max(open, this.first)];
    }
    const logs = this.accounts.map(account => this.means.map((_, m) => Math.log(this.capital(account, m))));
    const dual = multiplier => multiplier * Math.log(plan.risk)
      + sum(logs.map(each => each.reduce((least, log, m) => Math.min(least, candidates[m] + multiplier * log), Infinity)));
    return Math.max(0, Math.min(Math.max(...plan.multipliers.map(dual)) / this.groups, 1));
  }
}

/** Returns a function from the page's labels to the estimate, the interval, and the interval's course. */
function measurer(plan) {
  const gamblers = [];
  const error = (label, turn) => plan.answers[turn] === null ? plan.cap : Math.abs(plan.answers[turn] - Number(label));
  const outcome = (label, turn) =>
    plan.cap ? 1 - Math.min(error(label, turn) / plan.cap, 1) ** plan.power : Number(label === plan.answers[turn]);
  const score = mean => plan.cap ? plan.cap * Math.max(1 - mean, 0) ** (1 / plan.power) : mean;
  const ends = (good, bad) => plan.cap ? [score(1 - bad), score(good)] : [good, 1 - bad];

  return labels => {
    const names = plan.classes ? [...new Set([...plan.classes, ...labels.filter(Boolean)])] : [""];
    const rows = labels.map((label, turn) => label && {
      turn, label, good: outcome(label, turn), group: plan.classes ? names.indexOf(label) : 0, weight: plan.weights[turn],
    });
    const known = rows.filter(Boolean), unlabeled = plan.samples - known.length, alike = new Map();
    if (!known.length) return null;
    for (const {weight} of known) alike.set(weight, (alike.get(weight) ?? 0) + 1);
    const standsFor = row => plan.equallyWeighted[row.turn] / alike.get(row.weight);
    const groups = names.map((_, group) => known.filter(row => row.group === group));
    const means = groups.filter(own => own.length)
      .map(own => sum(own.map(row => row.good * standsFor(row))) / sum(own.map(standsFor)));
    const estimate = plan.cap
      ? (sum(known.map(row => error(row.label, row.turn) ** plan.power)) / known.length) ** (1 / plan.power)
      : sum(means) / means.length;

    // The labeller has come as far as at least half of the samples have a label.
    const drawn = (known.findLast((row, before) => 2 * (before + 1) > row.turn)?.turn ?? -1) + 1;
    const bounds = [row => row.good, row => 1 - row.good].map((value, side) => {
      const draws = rows.slice(0, drawn).map((row, turn) =>
        ({value: (row ? value(row) : 0) - (side ? 0 : plan.controls[turn]), group: row ? row.group : -1}));
      if (!gamblers[side]?.continuesWith(draws, names.length)) {
        gamblers[side] = new Gambler(plan, plan.bets[side], names.length, side ? 0 : plan.floor);
      }
      const gambler = gamblers[side];
      for (const draw of draws.slice(gambler.played.length)) gambler.play(draw);
      const certain = sum(groups.map(own => sum(own.map(value)) / (own.length + unlabeled))) / names.length;
      return Math.max(certain, gambler.bounds.at(-1) ?? 0, drawn % names.length ? gambler.look() : 0);
    });
    const [low, high] = unlabeled ? ends(...bounds) : [estimate, estimate];
    const interval = [Math.min(low, estimate), Math.max(high, estimate)];
    const course = filled(drawn, turn => ends(gamblers[0].bounds[turn], gamblers[1].bounds[turn]));
    return {estimate, interval, course: [...course.slice(0, -1), interval], skipped: known.at(-1).turn + 1 - known.length};
  };
}

function verdictOf({limit, sign}, interval) {
  const margins = interval.map(end => sign * (end - limit)), rounding = 1e-9 * Math.abs(limit);
  return Math.min(...margins) > rounding ? "holds" : Math.max(...margins) < -rounding ? "fails" : "uncertain";
}
