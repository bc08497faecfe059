/* The HMM kernels for one instruction set. */

#include "hmm_staging.h"
#include "hmm_emissions.h"
#include "hmm_statistics.h"
#include "hmm_chains.h"
#include "hmm_lockstep.h"
#include "hmm_top_n.h"

static void KW(follow_chains)(Worker *worker, int64_t first, int64_t last) {
    const Job *job = worker->job;
    for (int64_t i = first; i < last && !stopped(worker);) {
        Bunch bunch;
        if (!job->terms && KW(gather_bunch)(job, job->queue + i, last - i, &bunch)) {
            KW(follow_bunch)(worker, &bunch);
            i += bunch.count;
        } else {
            KW(follow_token)(worker, job->queue[i], job->queue[smaller(i + 1, last - 1)]);
            i++;
        }
    }
}

static void KW(work_on)(Worker *worker, ptrdiff_t chunk) {
    const Job *job = worker->job;
    const int64_t first = job->bounds[chunk], last = job->bounds[chunk + 1];
    switch (job->task) {
    case EMISSIONS: KW(emit_frames)(worker, first, last); break;
    case ALIGNED: KW(follow_alignment)(worker, first, last, job->likelihoods + chunk); break;
    case TOP_N: KW(score_top_n)(worker, first, last, job->likelihoods + chunk * job->models); break;
    default: KW(follow_chains)(worker, first, last);
    }
}
