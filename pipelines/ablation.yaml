# For `stablerep sgd`: our two recipes with one ingredient changed at a time, and on smaller logs.
folder: ablation
records: 1
recipes:
  bootstrapped-krylov.logged-replay: {base: bootstrapped-krylov, replay: logged}
  bootstrapped-krylov.constant-step: {base: bootstrapped-krylov, schedule: constant}
  bootstrapped-krylov.period-10000: {base: bootstrapped-krylov, target_period: 10000}
  bootstrapped-krylov.sgd: {base: bootstrapped-krylov, optimiser: sgd, step_size: 0.3}
  bootstrapped-krylov.expected-targets: {base: bootstrapped-krylov, objective: krylov}
  bootstrapped-krylov.rollout-targets: {base: bootstrapped-krylov, objective: krylov, targets: rollouts}
  bootstrapped-krylov.log-500k: {base: bootstrapped-krylov, log_size: 500000}
  bootstrapped-krylov.log-200k: {base: bootstrapped-krylov, log_size: 200000}
  bootstrapped-krylov.log-50k: {base: bootstrapped-krylov, log_size: 50000}
  orthogonal-schur.logged-replay: {base: orthogonal-schur, replay: logged}
  orthogonal-schur.always-cosine: {base: orthogonal-schur, schedule: cosine}
  orthogonal-schur.period-10000: {base: orthogonal-schur, target_period: 10000}
  orthogonal-schur.norms: {base: orthogonal-schur, orthogonality: norms}
  orthogonal-schur.adam: {base: orthogonal-schur, optimiser: adam, step_size: 0.01}
  # The rowwise step assumes an identity head, so a learned head needs another optimiser.
  orthogonal-schur.learned-head: {base: orthogonal-schur, head: learned, optimiser: adam, step_size: 0.01, schedule: cosine}
  # With an identity head the penalty did not prevent collapse, so this changes the line above.
  orthogonal-schur.penalty: {base: orthogonal-schur, head: learned, optimiser: adam, step_size: 0.01, schedule: cosine, orthogonality: penalty, penalty: 0.001}
  orthogonal-schur.log-500k: {base: orthogonal-schur, log_size: 500000}
  orthogonal-schur.log-200k: {base: orthogonal-schur, log_size: 200000}
  orthogonal-schur.log-50k: {base: orthogonal-schur, log_size: 50000}
methods:
  - bootstrapped-krylov
  - bootstrapped-krylov.logged-replay
  - bootstrapped-krylov.constant-step
  - bootstrapped-krylov.period-10000
  - bootstrapped-krylov.sgd
  - bootstrapped-krylov.expected-targets
  - bootstrapped-krylov.rollout-targets
  - bootstrapped-krylov.log-500k
  - bootstrapped-krylov.log-200k
  - bootstrapped-krylov.log-50k
  - orthogonal-schur
  - orthogonal-schur.logged-replay
  - orthogonal-schur.always-cosine
  - orthogonal-schur.period-10000
  - orthogonal-schur.norms
  - orthogonal-schur.adam
  - orthogonal-schur.learned-head
  - orthogonal-schur.penalty
  - orthogonal-schur.log-500k
  - orthogonal-schur.log-200k
  - orthogonal-schur.log-50k
