-- Start times, moves, and the broker's reasons.
ALTER TABLE job ADD COLUMN moves INTEGER NOT NULL DEFAULT 0;
ALTER TABLE job ADD COLUMN started_at REAL;
ALTER TABLE earlier_attempt ADD COLUMN started_at REAL;
ALTER TABLE parcel ADD COLUMN moving_from INTEGER;
ALTER TABLE parcel ADD COLUMN sent_at REAL;
ALTER TABLE parcel ADD COLUMN why TEXT NOT NULL DEFAULT '';
ALTER TABLE parcel ADD COLUMN forecast_s REAL;
ALTER TABLE parcel ADD COLUMN waited_s REAL;
UPDATE parcel SET sent_at = changed_at WHERE stage IN ('submitting', 'submitted');
CREATE INDEX measured_parcel ON parcel (cluster, queue, id) WHERE waited_s NOTNULL;
